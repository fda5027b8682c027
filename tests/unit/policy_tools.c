// SPDX-License-Identifier: MIT
/* A policy's tools section. */
#include "policy/read/tools.h"
#include "support/fixture.h"
#include "tests/support/random.h"

static bool allows(const char *tools, enum tools_use use, const char *server, const char *target)
{
	auto_json struct json_object *json = json_tokener_parse(tools ?: "null");

	return tools_allow(json, use, server, target, NULL);
}

static uint64_t cap_of(const char *tools, enum tools_cap cap)
{
	auto_json struct json_object *json = json_tokener_parse(tools);

	return tools_cap(json, cap);
}

static void entries_cover_servers_and_names(void **state)
{
	struct fixture *f = *state;

	use_json(f, "{}");
	assert_false(allows(f->policy->tools, TOOLS_CALL, "a", "b"));
	use_json(
		f,
		"{'tools': {'allow': ['all', 'git*/get_*_id', 'a*b'], 'deny': ['all/rm', 'gitx']}}");
	assert_true(allows(f->policy->tools, TOOLS_CALL, "all", "any/thing"));
	assert_true(allows(f->policy->tools, TOOLS_CALL, "github", "get_id_by_id"));
	assert_true(allows(f->policy->tools, TOOLS_LIST, "github", NULL));
	assert_false(allows(f->policy->tools, TOOLS_CALL, "github", "get_id"));
	assert_false(allows(f->policy->tools, TOOLS_CALL, "all", "rm"));
	assert_false(allows(f->policy->tools, TOOLS_CALL, "allx", "ls"));
	assert_false(allows(f->policy->tools, TOOLS_CALL, "a", "b"));
	assert_false(allows(f->policy->tools, TOOLS_LIST, "gitx", NULL));
	assert_false(allows(f->policy->tools, TOOLS_READ, "all", "doc://a"));
}

static void a_uri_cannot_leave_its_pattern(void **state)
{
	static const char *const refused[] = {
		"f:///d/../x",	"f:///d/..",  "f:///d/%2E%2e%2fx", "f:///d/.\t./x", "f:///d/..\\x",
		"f:///d/./key", "f:///d/key", "f:///d/%6bey",	   "f:///d/a%00",   "f:///x",
	};
	struct fixture *f = *state;

	use_json(f,
		 "{'tools': {'resources': ['s/f:///d/*', 's/q?[1]'], 'deny': ['s/f:///d/key']}}");
	assert_true(allows(f->policy->tools, TOOLS_READ, "s", "f:///d/.a/b..c/%20%"));
	assert_true(allows(f->policy->tools, TOOLS_READ, "s", "q?[1]"));
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		assert_string_equal(
			allows(f->policy->tools, TOOLS_READ, "s", refused[i]) ? refused[i] : "",
			"");
}

static void files_add_up_and_fold(void **state)
{
	auto_buffer struct buffer folded = { 0 };
	struct fixture *f = *state;
	auto_free char *before = NULL;

	put_json("a.json", "{'tools': {'allow': ['a'], 'max_calls': 5, 'max_reply': '1K'}}");
	put_json("b.json", "{'extends': './a.json', 'tools': {'allow': ['b'], 'deny': ['a/x'], "
			   "'resources': ['b'], 'max_calls': 7}}");
	use(f, "b.json");
	before = strdup(f->policy->tools);
	assert_true(allows(before, TOOLS_CALL, "a", "y") && allows(before, TOOLS_CALL, "b", "y"));
	assert_int_equal(cap_of(before, TOOLS_CALLS), 7);
	assert_int_equal(cap_of(before, TOOLS_REPLY), 1024);
	assert_int_equal(policy_fold("b.json", f->presets, &folded, NULL, &f->err), 0);
	put_file("folded.json", folded.data);
	use(f, "folded.json");
	assert_string_equal(f->policy->tools, before);
}

static void bad_sections_are_named(void **state)
{
	struct fixture *f = *state;

	assert_invalid(f, "{'tools': {'allow': ['/x']}}", "tools.allow: expected SERVER");
	assert_invalid(f, "{'tools': {'deny': ['x/']}}", "tools.deny: expected SERVER");
	assert_invalid(f, "{'tools': {'max_calls': -1}}", "from 1 to");
	assert_invalid(f, "{'tools': {'max_reply': '65M'}}", "at most 64M");
	assert_invalid(f, "{'tools': {'max_call': 1}}", "did you mean \"max_calls\"");
}

static char *random_section(struct fixture *f, uint64_t *seed)
{
	static const char *const entries[] = { "a", "b", "*", "a/x", "a/*y", "*/x*", "b/xy" };
	auto_buffer struct buffer text = { 0 };

	buffer_add_text(&text, "{'tools': {");
	for (const struct jsonc_field *list = tools_fields + TOOLS_CAPS; list->key; list++) {
		buffer_printf(&text, "'%s': [", list->key);
		for (uint32_t count = random_below(seed, 3); count--;)
			buffer_printf(&text, "'%s',", random_item(seed, entries));
		buffer_add_text(&text, "],");
	}
	buffer_printf(&text, "'max_calls': %u}}", 1 + random_below(seed, 9));
	use_json(f, text.data);
	return strdup(f->policy->tools);
}

static void narrowing_allows_exactly_what_both_do(void **state)
{
	static const char *const servers[] = { "a", "b" }, *const names[] = { "x", "y", "xy" };
	uint64_t seed = 1, allowed = 0;

	for (int round = 0; round < 60; round++) {
		auto_free char *child = random_section(*state, &seed);
		auto_free char *parent = random_section(*state, &seed);
		auto_free char *both = strdup(child);
		uint64_t own = cap_of(child, TOOLS_CALLS), outer = cap_of(parent, TOOLS_CALLS);

		assert_int_equal(tools_narrow(&both, parent, NULL), 0);
		assert_int_equal(cap_of(both, TOOLS_CALLS), own < outer ? own : outer);
		for (int i = 0; i < 12; i++) {
			const char *server = servers[i % 2], *name = names[i % 3];
			enum tools_use kind = i < 6 ? TOOLS_CALL : TOOLS_READ;
			bool wanted = allows(child, kind, server, name) &&
				      allows(parent, kind, server, name);

			assert_int_equal(allows(both, kind, server, name), wanted);
			allowed += wanted;
		}
		assert_int_equal(tools_narrow(&both, NULL, NULL), 0);
		assert_null(both);
	}
	assert_true(allowed > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(entries_cover_servers_and_names),
		fixture_test(a_uri_cannot_leave_its_pattern),
		fixture_test(files_add_up_and_fold),
		fixture_test(bad_sections_are_named),
		fixture_test(narrowing_allows_exactly_what_both_do),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
