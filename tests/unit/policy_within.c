// SPDX-License-Identifier: MIT
/* "within": by example, and for random pairs of policies. */
#include <arpa/inet.h>

#include "policy/read/tools.h"
#include "protocol/message.h"
#include "rules/reach.h"
#include "rules/table.h"
#include "support/fixture.h"
#include "tests/support/random.h"

#define ROUNDS 250
#define PATHS 120

static void use_within(struct fixture *f, const char *own, const char *parent)
{
	auto_buffer struct buffer json = { 0 };

	put_json("parent.json", parent);
	buffer_printf(&json, "{'within': './parent.json', %s}", own);
	use_json(f, json.data);
}

static void grants_are_what_both_give(void **state)
{
	struct fixture *f = *state;

	use_within(
		f, "'fs': {'write': ['src', 'docs', '../outside'], 'deny_read': ['src/own.c']}",
		"{'fs': {'read': ['$WORKSPACE'], 'write': ['**/*.c'], 'deny_read': ['docs/secret']}}");
	assert_allowed(f, "w/src/a/b.c", R | W);
	assert_allowed(f, "w/src/b.h", R);
	assert_denied(f, "w/src/b.h", W);
	assert_denied(f, "w/other.c", R | W);
	assert_denied(f, "outside/file", R | W);
	assert_denied(f, "w/src/own.c", R);
	assert_string_equal(blame_of(f, "w/docs/secret", R),
			    "fs.deny_read: docs/secret (within parent)");
}

static void a_device_or_a_hidden_path_needs_both_to_name_it(void **state)
{
	struct fixture *f = *state;

	use_within(f, "'fs': {'write': ['/dev/kvm', '/dev/shm/host']}", "{'fs': {'write': ['/']}}");
	assert_denied(f, "/dev/kvm", SBX_RIGHT_DEV_READ | SBX_RIGHT_DEV_WRITE);
	assert_denied(f, "/dev/shm/host", R);
	use_within(f, "'fs': {'write': ['/dev/kvm']}", "{'fs': {'read': ['/dev/kvm']}}");
	assert_int_equal(rights_of(f, "/dev/kvm") & (SBX_RIGHT_DEV_READ | SBX_RIGHT_DEV_WRITE),
			 SBX_RIGHT_DEV_READ);
}

/* A run goes on without a preset's limit where the host cannot keep it. */
static void a_written_limit_stays_binding_beside_a_presets_lower_one(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{'extends': 'strict', 'within': 'strict'}");
	assert_true(f->policy->limits[LIMIT_PIDS].preset);
	use_json(f, "{'extends': 'strict', 'within': {'limits': {'pids': 99999}}}");
	assert_in_range(f->policy->limits[LIMIT_PIDS].value, 1, 99998);
	assert_false(f->policy->limits[LIMIT_PIDS].preset);
	use_json(f, "{'limits': {'pids': 99999}, 'within': 'strict'}");
	assert_in_range(f->policy->limits[LIMIT_PIDS].value, 1, 99998);
	assert_false(f->policy->limits[LIMIT_PIDS].preset);
}

static void modes_limits_variables_routes_and_tools_narrow_too(void **state)
{
	char *caller[] = { "CARGO_HOME=1", "CARGO_TOKEN=2", "CI=3", "OTHER=4", NULL };
	auto_json struct json_object *network = NULL;
	auto_json struct json_object *tools = NULL;
	struct fixture *f = *state;
	auto_free char **env = NULL;

	use_within(
		f,
		"'mode': 'audit', 'limits': {'timeout': 9, 'pids': 5}, 'env': {'pass': ['C*', 'OTHER']},"
		"'net': {'mode': 'host', 'http': ['GET a.test/x', 'GET b.test/x', 'PUT b.test/x']},"
		"'tools': {'allow': ['a'], 'max_calls': 9}",
		"{'limits': {'timeout': 5, 'pids': 9, 'memory': 7}, 'env': {'pass': ['CARGO_*', 'CI']},"
		"'net': {'allow': ['a.test'], 'http': ['GET b.test/x',"
		"{'route': 'GET c.test/', 'header': 'A', 'secret': {'env': 'CARGO_TOKEN'}}]},"
		"'tools': {'allow': ['a/b'], 'max_calls': 3}}");
	assert_int_equal(f->policy->flags, 0);
	assert_int_equal(f->policy->limits[LIMIT_TIMEOUT_MS].value, 5000);
	assert_int_equal(f->policy->limits[LIMIT_PIDS].value, 5);
	assert_int_equal(f->policy->limits[LIMIT_MEMORY].value, 7);
	assert_int_equal(policy_environment(f->policy, caller, NULL, &env, NULL), 0);
	assert_string_equal(env[0], "CI=3");
	assert_null(env[1]);
	network = policy_network(f->policy, false);
	assert_string_equal(json_text(field_get(network, "http", json_type_array)),
			    "[{\"route\":\"GET a.test/x\"},{\"route\":\"GET b.test/x\"}]");
	tools = json_tokener_parse(f->policy->tools);
	assert_int_equal(tools_cap(tools, TOOLS_CALLS), 3);
}

static void no_layer_escapes_it_and_it_survives_folding(void **state)
{
	auto_buffer struct buffer folded = { 0 };
	struct fixture *f = *state;

	put_json("outer.json", "{'fs': {'write': ['a', 'b'], 'deny_read': ['a/secret']}}");
	put_json("middle.json", "{'within': './outer.json', 'fs': {'write': ['$WORKSPACE']}}");
	put_json("child.json",
		 "{'extends': './middle.json', 'within': {'fs': {'write': ['a', 'c']}}}");
	assert_int_equal(policy_fold("child.json", f->presets, &folded, NULL, NULL), 0);
	assert_null(strstr(folded.data, ".json"));
	put_file("folded.json", folded.data);
	for (int i = 0; i < 2; i++) {
		use(f, i ? "folded.json" : "child.json");
		assert_allowed(f, "w/a/file", R | W);
		assert_denied(f, "w/a/secret", R);
		assert_denied(f, "w/b", R);
		assert_denied(f, "w/c", R);
	}
	assert_invalid(f, "{'extends': './middle.json', 'drop': ['a/secret']}",
		       "no inherited deny");
}

static void a_cycle_or_a_bad_parent_is_an_error(void **state)
{
	auto_buffer struct buffer folded = { 0 };
	struct fixture *f = *state;

	put_json("loop.json", "{'within': './loop.json'}");
	assert_fails(f, try_use(f, "loop.json"), SBX_ERR_LIMIT,
		     "loop.json:1: within: more than 16");
	assert_fails(f, policy_fold("loop.json", f->presets, &folded, NULL, &f->err), SBX_ERR_LIMIT,
		     "cycle");
	assert_fails(f, try_json(f, "{'within': 'nobody'}"), SBX_ERR_NOT_FOUND,
		     "within: there is no");
	assert_invalid(f, "{'within': {'sf': {}}}", "sf");
}

static const char *const names[] = { "a", "b", "c", "*", "**", "?" };
static const char *const hosts[] = { "a.test",	  "x.a.test",	"*.a.test",    "*.test",
				     "*",	  "10.0.0.0/8", "10.1.0.0/16", "10.1.2.3",
				     "192.0.2.1", "localhost" };
static const char *const ports[] = { "", ":80", ":443", ":80-90", ":85-500", ":*" };

static void add_list(uint64_t *seed, struct buffer *json, const char *key, unsigned int most,
		     size_t kinds, bool paths)
{
	buffer_printf(json, "'%s': [", key);
	for (int count = random_below(seed, most + 1); count--;) {
		buffer_add_text(json, "'");
		for (int depth = 1 + random_below(seed, 3); paths && depth--;)
			buffer_printf(json, "%s/", names[random_below(seed, kinds)]);
		if (!paths)
			buffer_printf(json, "%s%s",
				      hosts[ARRAY_SIZE(hosts) - 1 - random_below(seed, kinds)],
				      random_item(seed, ports));
		buffer_add_text(json, "',");
	}
	buffer_add_text(json, "],");
}

/* Without GLOBS its grants are literal. */
static void add_random_keys(uint64_t *seed, struct buffer *json, bool globs)
{
	size_t granted = globs ? ARRAY_SIZE(names) : 3;
	bool host = !random_below(seed, 4);
	size_t destinations = host ? 6 : ARRAY_SIZE(hosts);

	buffer_add_text(json, "'fs': {");
	add_list(seed, json, "read", 4, granted, true);
	add_list(seed, json, "write", 4, granted, true);
	add_list(seed, json, "deny_read", 1, ARRAY_SIZE(names), true);
	add_list(seed, json, "deny_write", 1, ARRAY_SIZE(names), true);
	buffer_add_text(json, "}, 'exec': {");
	if (random_below(seed, 2))
		add_list(seed, json, "allow", 3, granted, true);
	add_list(seed, json, "deny", 1, ARRAY_SIZE(names), true);
	buffer_printf(json, "}, 'net': {'mode': '%s',", host ? "host" : "private");
	add_list(seed, json, "unix", 2, granted, true);
	add_list(seed, json, "allow", 4, destinations, false);
	add_list(seed, json, "deny", 1, destinations, false);
	buffer_add_text(json, "}");
}

static unsigned int rights_in(const struct policy *policy, const char *path)
{
	struct decision decision;

	policy_decide(policy, path, &decision);
	return decision.granted & ~decision.denied;
}

/* On the host's network, "*" opens every address. */
static bool reaches(const struct policy *policy, const struct reach *reach, const char *host,
		    uint16_t port)
{
	struct in6_addr address;
	bool wild = false;

	if (inet_pton(AF_INET6, host, &address) != 1)
		return reach_name(reach, host, port).allowed;
	if (policy->flags & SBX_TABLE_HOST_NET)
		wild = reach_name(reach, "any.invalid", port).allowed &&
		       !reach_denial(reach, &address, port);
	return wild || reach_address(reach, &address, port).allowed;
}

/* Returns how many destinations the child reaches. POLICIES are it, its own rules and its parent.
 */
static size_t check_network(struct policy *const policies[3])
{
	static const char *const targets[] = { "a.test",	   "x.a.test",
					       "b.test",	   "other.invalid",
					       "::ffff:10.1.2.3",  "::ffff:10.9.9.9",
					       "::ffff:192.0.2.1", "::ffff:192.0.2.2",
					       "::ffff:127.0.0.1", "::1" };
	static const uint16_t numbers[] = { 22, 80, 85, 90, 443, 600 };
	struct reach reach[3];
	size_t open = 0;

	for (int i = 0; i < 3; i++) {
		auto_json struct json_object *network = policy_network(policies[i], false);

		assert_int_equal(reach_read(&reach[i], network, NULL), 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(targets) * ARRAY_SIZE(numbers); i++) {
		bool can[3];

		for (int j = 0; j < 3; j++)
			can[j] = reaches(policies[j], &reach[j], targets[i / ARRAY_SIZE(numbers)],
					 numbers[i % ARRAY_SIZE(numbers)]);
		assert_int_equal(can[0], can[1] && can[2]);
		open += can[0];
	}
	for (int i = 0; i < 3; i++)
		reach_done(&reach[i]);
	return open;
}

static size_t check_paths(uint64_t *seed, struct fixture *f, struct policy *const policies[3],
			  bool exact)
{
	size_t open = 0;

	for (int i = 0; i < PATHS; i++) {
		auto_buffer struct buffer path = { 0 };
		unsigned int rights, both;

		buffer_add_text(&path, f->policy->workspace);
		for (int depth = 1 + random_below(seed, 5); depth--;)
			buffer_printf(&path, "/%s",
				      random_below(seed, 9) ? names[random_below(seed, 3)] : "dd");
		rights = rights_of(f, path.data);
		both = rights_in(policies[1], path.data) & rights_in(policies[2], path.data);
		assert_int_equal(rights, exact ? both : rights & both);
		open += !!(rights & W);
	}
	return open;
}

/* Unless both have globs among their grants, it also has every right that both give. */
static void a_child_never_has_a_right_that_its_parent_lacks(void **state)
{
	size_t paths = 0, destinations = 0;
	struct fixture *f = *state;
	uint64_t seed = 8;

	for (int round = 0; round < ROUNDS; round++) {
		auto_buffer struct buffer own = { 0 }, parent = { 0 }, alone = { 0 };
		struct policy *policies[3];

		add_random_keys(&seed, &own, round % 3 != 0);
		buffer_add_text(&parent, "{");
		add_random_keys(&seed, &parent, round % 3 != 1);
		buffer_add_text(&parent, "}");
		buffer_printf(&alone, "{%s}", own.data);
		use_json(f, alone.data);
		policies[1] = take_ptr(&f->policy);
		use_json(f, parent.data);
		policies[2] = take_ptr(&f->policy);
		use_within(f, own.data, parent.data);
		policies[0] = f->policy;
		paths += check_paths(&seed, f, policies, round % 3 != 2);
		destinations += check_network(policies);
		policy_free(policies[1]);
		policy_free(policies[2]);
	}
	assert_in_range(paths, ROUNDS, ROUNDS * PATHS);
	assert_in_range(destinations, ROUNDS / 2, ROUNDS * PATHS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(grants_are_what_both_give),
		fixture_test(a_device_or_a_hidden_path_needs_both_to_name_it),
		fixture_test(a_written_limit_stays_binding_beside_a_presets_lower_one),
		fixture_test(modes_limits_variables_routes_and_tools_narrow_too),
		fixture_test(no_layer_escapes_it_and_it_survives_folding),
		fixture_test(a_cycle_or_a_bad_parent_is_an_error),
		fixture_test(a_child_never_has_a_right_that_its_parent_lacks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
