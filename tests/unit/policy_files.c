// SPDX-License-Identifier: MIT
/* Policy files: their keys, `extends`, `drop` and folding. */
#include <sys/stat.h>

#include "policy/limits.h"
#include "support/fixture.h"

static void a_messy_file_reads_like_a_clean_one(void **state)
{
	uint8_t clean[POLICY_DIGEST_SIZE], other[POLICY_DIGEST_SIZE];
	struct fixture *f = *state;

	use_json(f, "{'fs':{'read':['my café']},'limits':{'timeout':1.5}}");
	policy_digest(f->policy, clean);
	use_json(f, "\xef\xbb\xbf{\r\n'$schema': 'x', // a\r\n'limits': {'timeout': '1500ms',},\r\n"
		    "/* b */'fs': {'read': ['my caf\\u00e9',],},\r\n}\r\n");
	policy_digest(f->policy, other);
	assert_memory_equal(clean, other, sizeof(clean));
	use_json(f, "{'fs':{'read':['my café']},'limits':{'timeout':1.6}}");
	policy_digest(f->policy, other);
	assert_memory_not_equal(clean, other, sizeof(clean));
}

static void mistakes_are_named(void **state)
{
	struct fixture *f = *state;

	assert_invalid(f, "{'fs': {\n'deny-read': []}}",
		       "policy.json:2: fs.deny-read: unknown key; did you mean \"deny_read\"?");
	assert_invalid(f, "{'fs': {'read': '/'}}", "fs.read: expected a list, not a string");
	assert_invalid(f, "{'fs': {'read': [{'path': '/'}]}}", "expected a string, not an object");
	assert_invalid(f, "{'fs': {'deny_read': [{'except': 'a'}]}}", "lacks its \"path\"");
	assert_invalid(f, "{'mode': 'audi'}", "mode: expected \"enforce\" or \"audit\"");
	assert_invalid(f, "{'limits': {'pids': 0}}", "limits.pids: expected a number from 1");
	assert_invalid(f, "{'limits': {'memory': '2X'}}", "limits.memory: \"2X\" is not a size");
	assert_invalid(f, "{'env': {'set': {'A=B': ''}}}", "cannot name a variable");
	assert_fails(f, try_json(f, "{'extends': 'workspce'}"), SBX_ERR_NOT_FOUND,
		     "policy.json:1: extends: there is no preset");
	assert_contains(f->err.hint, "\"workspace\"");
	f->workspace = "absent";
	assert_fails(f, try_json(f, "{}"), SBX_ERR_NOT_FOUND, "the workspace");
}

static void only_small_regular_files_are_read(void **state)
{
	auto_buffer struct buffer text = { 0 };
	struct fixture *f = *state;

	assert_return_code(mkfifo("pipe.json", 0600), errno);
	assert_fails(f, try_use(f, "pipe.json"), SBX_ERR_INVALID, "regular file");
	assert_fails(f, try_use(f, "./w"), SBX_ERR_INVALID, "regular file");
	assert_fails(f, try_use(f, "absent.json"), SBX_ERR_NOT_FOUND, "absent.json: no such");
	buffer_printf(&text, "%*s", (int)POLICY_FILE_MAX, "{}");
	use_json(f, text.data);
	buffer_add_text(&text, " ");
	assert_fails(f, try_json(f, text.data), SBX_ERR_LIMIT, "1 MiB");
}

static void lists_add_up_and_later_scalars_win(void **state)
{
	struct fixture *f = *state;

	put_json("w/conf/a.json", "{'name': 'a', 'extends': 'b.json', 'limits': {'cpus': 1.5}}");
	put_json("w/conf/b.json", "{'mode': 'audit', 'fs': {'write': ['.']},"
				  " 'limits': {'cpus': 4, 'memory': 4096, 'pids': 7}}");
	use_json(f, "{'extends': ['w/conf/a.json'], 'fs': {'read': ['~']}, 'limits': {'pids': 9}}");
	assert_string_equal(f->policy->name, "policy");
	assert_int_equal(f->policy->flags, SBX_TABLE_AUDIT | SBX_TABLE_PROXY);
	assert_int_equal(f->policy->limits[LIMIT_CPU_MILLIS].value, 1500);
	assert_int_equal(f->policy->limits[LIMIT_MEMORY].value, 4096);
	assert_int_equal(f->policy->limits[LIMIT_PIDS].value, 9);
	assert_allowed(f, "home/a", R);
	assert_allowed(f, "w/conf/c.json", W);
	assert_contains(blame_of(f, "w/conf/b.json", W), "/w/conf/b.json (a policy file)");
}

static void put_chain(int length, int copies)
{
	for (int i = 0; i <= length; i++) {
		auto_buffer struct buffer path = { 0 };
		auto_buffer struct buffer json = { 0 };

		buffer_printf(&path, "%d.json", i);
		buffer_add_text(&json, "{'fs': {'read': ['a']}, 'extends': [");
		for (int copy = 0; i < length && copy < copies; copy++)
			buffer_printf(&json, "'./%d.json',", i + 1);
		buffer_add_text(&json, "]}");
		put_json(path.data, json.data);
	}
}

static void extends_is_bounded(void **state)
{
	struct fixture *f = *state;

	put_chain(POLICY_EXTENDS_DEPTH_MAX, 4);
	use(f, "0.json");
	/* Two for each file, and the one that hides the store of workspaces. */
	assert_int_equal(f->policy->rule_count, 2 * (POLICY_EXTENDS_DEPTH_MAX + 1) + 1);
	put_chain(POLICY_EXTENDS_DEPTH_MAX + 1, 1);
	assert_fails(f, try_use(f, "0.json"), SBX_ERR_LIMIT, "16 deep");
	put_link("alias.json", "policy.json");
	put_json("other.json", "{'extends': 'alias.json'}");
	assert_invalid(f, "{'extends': 'other.json'}", "cycle");
}

static void drop_removes_inherited_denies_only(void **state)
{
	struct fixture *f = *state;

	put_file("home/.npmrc", "");
	use_json(f, "{'extends': 'workspace', 'drop': ['~/.npmrc']}");
	assert_allowed(f, "home/.npmrc", R);
	assert_denied(f, "home/.pypirc", R);
	assert_invalid(f, "{'extends': 'workspace', 'drop': ['~/.npmr']}", "drop: no inherited");
	assert_contains(f->err.hint, "~/.npmrc");
	assert_invalid(f, "{'extends': 'workspace', 'drop': ['/']}", "no inherited deny");
	assert_invalid(f, "{'fs': {'deny_read': ['a']}, 'drop': ['a']}", "no inherited deny");
	put_json("sibling.json", "{'fs': {'deny_read': ['~/.npmrc']}}");
	put_json("dropper.json", "{'extends': 'workspace', 'drop': ['~/.npmrc']}");
	use_json(f, "{'extends': ['sibling.json', 'dropper.json']}");
	assert_denied(f, "home/.npmrc", R);
}

static int fetch(void *context, const char *name, struct buffer *text, struct sbx_error *err)
{
	buffer_add_text(text, context);
	return 0;
}

static void folding_keeps_the_meaning(void **state)
{
	struct fixture *f = *state;
	struct policy_request request = { "agent", "w", f->presets, fetch };
	auto_buffer struct buffer text = { 0 };
	auto_policy struct policy *loaded = NULL;
	auto_free char *name = NULL;

	put_json("a.json", "{'fs': {'deny_read': ['gone', {'path': '~/k*', 'except': '~/key']}}");
	put_json("agent.json", "{'extends': ['a.json', 'strict'], 'drop': ['gone', '~/.npmrc'],"
			       " 'limits': {'cpus': 0.1}, 'env': {'pass': ['X*']}}");
	assert_fails(f, policy_fold("agent.json", f->presets, &text, &name, &f->err),
		     SBX_ERR_INVALID, "a.json:1: fs.deny_read: expected ',' or '}'");
	put_json("a.json", "{'fs': {'deny_read': ['gone', {'path': '~/k*', 'except': '~/key'}]},"
			   " 'exec': {'allow': []}, 'limits': {'pids': 1, 'output': '1K'},"
			   " 'env': {'set': {'A': '~/a', 'GIT_CONFIG_GLOBAL': 'lost'}}}");
	assert_int_equal(policy_fold("agent.json", f->presets, &text, &name, &f->err), 0);
	assert_string_equal(name, "agent");
	assert_contains(text.data, "\"~/k*\"");
	assert_null(strstr(text.data, "lost"));
	request.context = text.data;
	assert_int_equal(policy_resolve(&request, &loaded, &f->err), 0);
	use(f, "agent.json");
	assert_int_equal(loaded->flags, f->policy->flags);
	assert_int_equal(loaded->rule_count + 2, f->policy->rule_count);
	for (size_t i = 0; f->policy->env_pass[i]; i++)
		assert_string_equal(loaded->env_pass[i], f->policy->env_pass[i]);
	for (int kind = 0; kind < LIMIT_KINDS; kind++)
		assert_int_equal(loaded->limits[kind].value, f->policy->limits[kind].value);
	for (size_t i = 0; !strchr(loaded->rules[i].text, '('); i++)
		assert_string_equal(loaded->rules[i].text, f->policy->rules[i].text);
	request.context = "{\"extends\": \"/a.json\"}";
	assert_fails(f, policy_resolve(&request, &loaded, &f->err), SBX_ERR_INVALID,
		     "presets only");
}

static void names(void **state)
{
	static const char *const bad[] = { "", "..", "a/b", "-a", "a b", "strict", "a.json", "é" };
	auto_buffer struct buffer text = { 0 };
	struct fixture *f = *state;
	char *name = NULL;

	assert_int_equal(policy_name_check("My-agent_1.0", NULL), 0);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(policy_name_check(bad[i], NULL), -EINVAL);
	put_json("strict.json", "{}");
	use(f, "strict.json");
	assert_fails(f, policy_fold("strict.json", f->presets, &text, &name, &f->err),
		     SBX_ERR_INVALID, "a preset's name");
}

static void environment(void **state)
{
	char *const caller[] = { "PATH=/bin",	 "TOKEN=x",    "LC_ALL=C",
				 "CARGO_HOME=c", "PATH=/late", "CI=0",
				 "TERM",	 "TZ=UTC",     NULL };
	const char *const overrides[] = { "TZ=a=b", NULL }, *const broken[] = { "TZ", NULL };
	auto_buffer struct buffer all = { 0 };
	struct fixture *f = *state;
	auto_free char **env = NULL;

	setenv("HOME", "/h", 1);
	use_json(f, "{'env': {'pass': ['C*'], 'set': {'CI': '1', 'A': '~/a', 'B': '~b'}}}");
	assert_int_equal(policy_environment(f->policy, caller, overrides, &env, &f->err), 0);
	for (char **entry = env; *entry; entry++)
		buffer_printf(&all, "%s ", *entry);
	assert_string_equal(all.data, "PATH=/bin LC_ALL=C CARGO_HOME=c CI=1 TZ=a=b A=/h/a B=~b ");
	assert_fails(f, policy_environment(f->policy, caller, broken, &env, &f->err),
		     SBX_ERR_INVALID, "KEY=VALUE");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_messy_file_reads_like_a_clean_one),
		fixture_test(mistakes_are_named),
		fixture_test(only_small_regular_files_are_read),
		fixture_test(lists_add_up_and_later_scalars_win),
		fixture_test(extends_is_bounded),
		fixture_test(drop_removes_inherited_denies_only),
		fixture_test(folding_keeps_the_meaning),
		fixture_test(names),
		fixture_test(environment),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
