// SPDX-License-Identifier: MIT
/* Examining and writing policies, and examining the host. */
#include "areas.h"
#include "base/jsonc.h"

#define POLICY(...) \
	(&(struct sbx_policy_opts){ .size = sizeof(struct sbx_policy_opts), __VA_ARGS__ })
#define RULES(...) (&(struct sbx_rule_opts){ .size = sizeof(struct sbx_rule_opts), __VA_ARGS__ })
#define AUTHOR(...) \
	(&(struct sbx_author_opts){ .size = sizeof(struct sbx_author_opts), __VA_ARGS__ })

static char *answer;

/* The text that CALL has put into `answer`. */
#define answer_to(call) (assert_ok(call), (const char *)own(take_ptr(&answer), free))

static struct json_object *explain(const char *policy, const char *op, const char *target)
{
	return json_of(answer_to(
		sbx_policy_explain(NULL, POLICY(.policy = policy), op, target, &answer, &err)));
}

static bool allows(const char *policy, const char *op, const char *target)
{
	return field_flag(explain(policy, op, target), "allowed");
}

/* Gives a written policy a file, since it may begin with a comment. */
static const char *saved(const char *text)
{
	write_file("../saved.json", text);
	return "../saved.json";
}

/* The item of REPORT's LIST whose KEY is VALUE, or NULL. */
static struct json_object *find(struct json_object *report, const char *list, const char *key,
				const char *value)
{
	struct json_object *items = field_get(report, list, json_type_array);

	for (size_t i = 0; i < jsonc_count(items); i++)
		if (!strcmp(field_text(jsonc_item(items, i), key) ?: "", value))
			return jsonc_item(items, i);
	return NULL;
}

/* The path of a new file, in a folder that no preset lets a sandbox read. */
static const char *file_in_home(const char *folder)
{
	char *path = text_of("%s/%s/file", getenv("HOME"), folder);

	assert_return_code(make_parents(path, 0755), errno);
	write_file(path, "content\n");
	return path;
}

static void check_judges_each_rule(void **state)
{
	const char *policy = write_policy(OPEN_FS);
	struct json_object *report = json_of(
		answer_to(sbx_policy_check(client, POLICY(.policy = policy), &answer, &err)));

	assert_string_equal(field_text(report, "enforcer"), enforcer_under_test());
	assert_true(field_flag(report, "runs"));
	assert_true(field_flag(find(report, "rules", "rule", "fs.write: $WORKSPACE"), "held"));
	assert_error(sbx_policy_check(client, POLICY(.policy = "{\"fs\": {\"raed\": []}}"), &answer,
				      &err),
		     SBX_ERR_INVALID, "raed");
}

static void explain_names_the_rule(void **state)
{
	const char *policy = "{\"fs\": {\"read\": [\"/\"], \"deny_read\": [\"secret\"]}}";
	struct json_object *report = explain(policy, "read", "secret");

	assert_false(field_flag(report, "allowed"));
	assert_string_equal(field_text(report, "rule"), "fs.deny_read: secret");
	assert_true(allows(policy, "read", "plain"));
	assert_error(sbx_policy_explain(client, NULL, "eat", "plain", &answer, &err),
		     SBX_ERR_INVALID, "\"eat\" is none of");
}

static void compose_adds_rules_to_the_default(void **state)
{
	const char *policy = answer_to(sbx_policy_compose(
		RULES(.allow_host = WORDS("example.test:443"), .deny_read = WORDS("secret")),
		&answer, &err));

	assert_true(allows(policy, "connect", "example.test:443"));
	assert_false(allows(SBX_DEFAULT_POLICY, "connect", "example.test:443"));
	assert_false(allows(policy, "read", "secret"));
	assert_true(allows(policy, "write", "plain"));
	assert_error(sbx_policy_compose(RULES(.allow_read = WORDS("")), &answer, &err),
		     SBX_ERR_INVALID, "is empty");
}

static void init_finds_the_toolchain(void **state)
{
	const char *without = answer_to(sbx_policy_init(NULL, &answer, &err));

	assert_true(allows(saved(without), "write", "plain"));
	write_file("package.json", "{}");
	assert_contains(answer_to(sbx_policy_init(NULL, &answer, &err)), "\"node\"");
	assert_null(strstr(without, "\"node\""));
	assert_error(sbx_policy_init(AUTHOR(.workspace = "package.json"), &answer, &err),
		     SBX_ERR_IO, "cannot open the workspace");
}

static void import_keeps_grants_and_denials(void **state)
{
	const char *policy;

	write_file("srt.json",
		   "{\"filesystem\": {\"allowWrite\": [\".\"], \"denyRead\": [\"./secret\"]}}");
	policy = saved(answer_to(sbx_policy_import("srt", "srt.json", NULL, &answer, &err)));
	assert_true(allows(policy, "write", "plain"));
	assert_false(allows(policy, "read", "secret"));
	assert_error(sbx_policy_import("xml", "srt.json", NULL, &answer, &err), SBX_ERR_INVALID,
		     "srt or koda");
}

static void learn_grants_what_the_command_read(void **state)
{
	const char *path = file_in_home("learned"), *policy;
	int exit_code = -1;

	policy = saved(answer_to(
		sbx_policy_learn(client, EXEC(.shell = text_of("read line <%s; exit 3", path)),
				 NULL, &exit_code, &answer, &err)));
	assert_int_equal(exit_code, 3);
	assert_true(allows(policy, "read", path));
	assert_false(allows(policy, "read", file_in_home("unread")));
	assert_error(sbx_policy_learn(client, EXEC(.argv = WORDS("/no/program")), NULL, NULL,
				      &answer, &err),
		     SBX_ERR_INVALID, "/no/program");
}

static void suggest_grants_what_was_denied(void **state)
{
	const char *path = file_in_home("suggested");
	struct sbx_policy *policy = NULL;
	struct sbx_result *result;

	assert_ok(sbx_policy_open(client, POLICY(.flags = SBX_POLICY_EXPLAIN), &policy, &err));
	result = run(acquire(own_policy(policy)), EXEC(.shell = text_of("read line <%s", path)));
	assert_int_not_equal(result->exit_code, 0);
	write_file("result.json", own(sbx_result_json(result, false), free));
	assert_true(allows(
		saved(answer_to(sbx_policy_suggest(NULL, "result.json", NULL, &answer, &err))),
		"read", path));
	write_file("result.json", "{\"denials\": []}");
	assert_error(sbx_policy_suggest(NULL, "result.json", NULL, &answer, &err),
		     SBX_ERR_NOT_FOUND, "there is no denial");
}

static void doctor_starts_a_sandbox(void **state)
{
	struct sbx_connect_opts opts = { sizeof(opts), .socket = agent.socket };
	struct json_object *report = json_of(answer_to(sbx_doctor(&opts, &answer, &err)));

	assert_string_equal(field_text(report, "enforcer"), enforcer_under_test());
	assert_true(field_flag(find(report, "checks", "name", "sandbox"), "ok"));
	opts.socket = "absent.sock";
	report = json_of(answer_to(sbx_doctor(&opts, &answer, &err)));
	assert_null(field_text(report, "enforcer"));
	assert_contains(field_text(find(report, "checks", "name", "agent"), "detail"), opts.socket);
	opts.flags = 1ULL << 40;
	assert_error(sbx_doctor(&opts, &answer, &err), SBX_ERR_INVALID, "flag");
}

static void each_preset_is_installed(void **state)
{
	bool has_default = false;

	for (const char *const *name = sbx_presets(); *name; name++) {
		has_default |= !strcmp(*name, SBX_DEFAULT_POLICY);
		assert_string_equal(
			field_text(json_of(answer_to(sbx_policy_show(NULL, *name, &answer, &err))),
				   "name"),
			*name);
	}
	assert_true(has_default);
	assert_error(sbx_policy_show(NULL, "absent", &answer, &err), SBX_ERR_NOT_FOUND,
		     "no preset");
}

AREA(policies, TEST(check_judges_each_rule), TEST(explain_names_the_rule),
     TEST(compose_adds_rules_to_the_default), TEST(init_finds_the_toolchain),
     TEST(import_keeps_grants_and_denials), TEST(learn_grants_what_the_command_read),
     TEST(suggest_grants_what_was_denied), TEST(doctor_starts_a_sandbox),
     TEST(each_preset_is_installed));
