// SPDX-License-Identifier: MIT
/* `policy import`, `learn` and `suggest`: each prints a policy, and says on stderr how it came by
 * it. */
#include "cli/author.h"

#include <fcntl.h>
#include <string.h>

#include "author/compose.h"
#include "author/import.h"
#include "author/needs.h"
#include "base/file.h"
#include "base/install.h"
#include "base/jsonc.h"
#include "base/text.h"
#include "lib/sandbox.h"
#include "policy/name.h"
#include "policy/path.h"
#include "policy/schema.h"

#define LEARNING INSTALL_PRESETS "/learning.json"
#define BASE "minimal"
#define WITHHELD_SHOWN 20
#define REPORT_MAX (64U << 20)

DEFINE_CLEANUP(struct sbx_process *, sbx_process_free)
DEFINE_CLEANUP(struct sbx_result *, sbx_result_free)
DEFINE_CLEANUP(struct sbx_feed *, sbx_feed_free)

static int read_input(struct cli *cli, const char *path, size_t limit, struct buffer *text)
{
	int ret = strcmp(path, "-") ? file_read(AT_FDCWD, path, limit, text)
				    : file_read_fd(STDIN_FILENO, limit, text);

	return ret ? error_system(cli->err, ret, "cannot read %s", path) : 0;
}

int author_import(struct cli *cli)
{
	auto_free char *workspace = path_absolute(cli->options[OPTION_WORKSPACE] ?: ".");
	auto_cleanup(import_done) struct import import = { cli->options[OPTION_WIDEN], workspace,
							   getenv("HOME") ?: "/" };
	auto_buffer struct buffer text = { 0 };
	int ret = workspace ? read_input(cli, cli->operands[0], POLICY_FILE_MAX, &text)
			    : error_system(cli->err, errno, "cannot find the current directory");

	ret = ret
		      ?: import_settings(&import, cli->options[OPTION_FROM] ?: "", cli->operands[0],
					 &text, cli->err);
	for (size_t at = 0; at < import.notes.size; at += strlen(import.notes.data + at) + 1)
		cli_say("%s", import.notes.data + at);
	if (!ret)
		compose_print(import.policy, stdout);
	return ret;
}

struct lesson {
	struct needs needs;
	struct policy *guard;
	char *home;
	uint64_t lost;
};

static void lesson_done(struct lesson *lesson)
{
	needs_done(&lesson->needs);
	policy_free(lesson->guard);
	free(lesson->home);
}
#define auto_lesson auto_cleanup(lesson_done)

static int lesson_init(struct lesson *lesson, const char *workspace, bool broad,
		       struct sbx_error *err)
{
	int ret = policy_resolve(&(struct policy_request){ BASE, workspace }, &lesson->guard, err);

	lesson->home = realpath(getenv("HOME") ?: "", NULL);
	lesson->needs = (struct needs){ lesson->guard, lesson->home, broad };
	return ret;
}

static void lesson_add(struct lesson *lesson, struct json_object *denial)
{
	auto_buffer struct buffer target = { 0 };
	const char *op = field_text(denial, "op") ?: "";

	if (!strcmp(op, "lost")) {
		lesson->lost += field_number(denial, "count");
		return;
	}
	text_unescape(&target, field_text(denial, "target") ?: "");
	needs_add(&lesson->needs, op, target.data ?: "", field_text(denial, "rule") ?: "");
}

static void say_withheld(const struct lesson *lesson)
{
	int left = lesson->needs.withheld ? json_object_object_length(lesson->needs.withheld) : 0;
	int room = WITHHELD_SHOWN;

	if (lesson->lost)
		cli_say("%ju accesses were not recorded, so the policy may lack something",
			(uintmax_t)lesson->lost);
	if (!left)
		return;
	json_object_object_foreach(lesson->needs.withheld, access, why) {
		if (room-- > 0 && left--)
			cli_say("not granted: %s (%s)", access, json_object_get_string(why));
	}
	if (left)
		cli_say("not granted: %d more", left);
	cli_say("hint: lifting a deny rule is your decision: \"drop\" removes an inherited one");
}

static int add_grants(struct json_object *policy, const char *section, struct json_object *lists,
		      bool tell)
{
	json_object_object_foreach(lists, key, list) {
		for (size_t i = 0; i < jsonc_count(list); i++) {
			if (tell)
				cli_say("added %s.%s: %s", section, key,
					json_object_get_string(jsonc_item(list, i)));
			if (!compose_append(policy, section, key,
					    json_object_get(jsonc_item(list, i))))
				return -ENOMEM;
		}
	}
	return 0;
}

/* Prints POLICY with the lesson's grants. */
static int conclude(struct lesson *lesson, struct json_object *policy, struct sbx_error *err)
{
	static const char *const sections[] = { "fs", "exec", "net" };
	int ret = needs_conclude(&lesson->needs, err);

	for (size_t i = 0; !ret && i < ARRAY_SIZE(sections); i++) {
		struct json_object *lists = jsonc_get(lesson->needs.grants, sections[i]);

		if (lists && add_grants(policy, sections[i], lists, !lesson->needs.broad))
			ret = error_memory(err);
	}
	if (ret)
		return ret;
	if (!lesson->needs.grants)
		cli_say("there is nothing to add");
	say_withheld(lesson);
	compose_print(policy, stdout);
	return 0;
}

/* Its output goes to stderr, since stdout is the policy's. Returns its status. */
static int run_trusted(struct cli *cli)
{
	const int stdio[] = { isatty(STDIN_FILENO) ? SBX_STDIO_DEFAULT : STDIN_FILENO,
			      SBX_STDIO_DEFAULT, SBX_STDIO_DEFAULT };
	struct sbx_exec_opts opts = { sizeof(opts), SBX_EXEC_STREAM | SBX_EXEC_LAST,
				      (const char *const *)cli->operands, .env = cli->env,
				      .stdio = stdio };
	auto_cleanup(sbx_process_free_ptr) struct sbx_process *process = NULL;
	auto_cleanup(sbx_result_free_ptr) struct sbx_result *result = NULL;
	struct sbx_event event = { 0 };
	int ret = cli_duration(cli, OPTION_TIMEOUT, &opts.timeout_ms);

	ret = ret ?: sbx_spawn(cli->sandbox, &opts, &process, cli->err);
	while (!ret && event.kind < SBX_EVENT_EXIT) {
		ret = sbx_process_next(process, -1, &event, cli->err);
		if (!ret && event.size)
			file_write_fd(STDERR_FILENO, event.data, event.size);
	}
	ret = ret ?: sbx_process_wait(process, &result, cli->err);
	if (ret)
		return ret;
	if (result->error)
		return error_set(cli->err, SBX_ERR_INVALID, "%s", result->error);
	if (result->exit_code)
		cli_say("the command ended with status %d, so it may need more than it did now",
			result->exit_code);
	return result->exit_code;
}

/* The first call starts the survey, and the second gives what it found. */
static int survey(struct cli *cli, struct lesson *lesson)
{
	auto_json struct json_object *list = NULL;
	auto_free char *text = NULL;
	int ret = link_fetch(&cli->client->agent,
			     sandbox_request("survey", sbx_sandbox_id(cli->sandbox)), "list", &text,
			     cli->err);

	list = ret ? NULL : json_tokener_parse(text);
	for (size_t i = 0; i < jsonc_count(list); i++)
		lesson_add(lesson, jsonc_item(list, i));
	return ret;
}

int author_learn(struct cli *cli)
{
	auto_json struct json_object *policy = json_object_new_object();
	auto_free char *learning = install_find(LEARNING);
	auto_lesson struct lesson lesson = { 0 };
	int ret, status;

	if (!learning)
		return error_set(cli->err, SBX_ERR_INTERNAL, "this installation lacks " LEARNING);
	cli->options[OPTION_POLICY] = learning;
	ret = cli_connect(cli, false);
	if (!ret && !cli_hears_denials(cli)) {
		ret = error_set(
			cli->err, SBX_ERR_UNENFORCEABLE,
			"learning needs BPF-LSM or a supervisor, and this host has neither");
		error_hint(cli->err,
			   "`sbxctl doctor` says why, and `sbxctl policy init` does without");
	}
	ret = ret ?: lesson_init(&lesson, cli->options[OPTION_WORKSPACE], true, cli->err);
	ret = ret ?: cli_open_policy(cli, false);
	ret = ret ?: sbx_acquire(cli->policy, NULL, &cli->sandbox, cli->err);
	ret = ret ?: survey(cli, &lesson);
	status = ret ?: run_trusted(cli);
	ret = status < 0 ? status : survey(cli, &lesson);
	if (!ret && !compose_set(policy, NULL, "extends", json_object_new_string(BASE)))
		ret = error_memory(cli->err);
	return ret ?: conclude(&lesson, policy, cli->err) ?: status;
}

/* Both set *NAME to that of the denials' policy. */
static int read_report(struct cli *cli, struct lesson *lesson, struct json_object **name)
{
	auto_buffer struct buffer text = { 0 };
	auto_json struct json_object *report = NULL;
	struct json_object *denials;
	int ret = read_input(cli, cli->operands[0], REPORT_MAX, &text);

	report = ret ? NULL : json_tokener_parse(text.data ?: "");
	denials = field_get(report, "denials", json_type_array);
	if (!denials)
		return ret
			       ?: error_set(cli->err, SBX_ERR_INVALID,
					    "%s is no result of --report or --json",
					    cli->operands[0]);
	for (size_t i = 0; i < jsonc_count(denials); i++)
		lesson_add(lesson, jsonc_item(denials, i));
	lesson->lost += field_number(report, "denials_lost");
	if (jsonc_count(denials))
		*name = json_object_get(
			field_get(jsonc_item(denials, 0), "policy", json_type_string));
	return 0;
}

static int read_log(struct cli *cli, struct lesson *lesson, struct json_object **name)
{
	const struct sbx_audit_opts opts = { sizeof(opts), .last = INT64_MAX,
					     .sandbox = cli->operands[0] };
	auto_cleanup(sbx_feed_free_ptr) struct sbx_feed *feed = NULL;
	int ret = cli_connect(cli, false) ?: sbx_audit_open(cli->client, &opts, &feed, cli->err);
	const char *text = NULL;

	while (!ret && !(ret = sbx_feed_next(feed, -1, &text, cli->err)) && text) {
		auto_json struct json_object *record = json_tokener_parse(text);

		lesson_add(lesson, record);
		*name = *name ?: json_object_get(field_get(record, "policy", json_type_string));
	}
	return ret < 0 ? ret : 0;
}

/* A file keeps its own `extends`, so that the result can take its place. */
static int read_policy(struct cli *cli, const char *reference, struct json_object **policy)
{
	auto_buffer struct buffer text = { 0 };
	auto_free char *loaded = NULL;
	int ret = 0;

	if (policy_is_preset(reference))
		buffer_printf(&text, "{\"extends\": \"%s\"}", reference);
	else if (policy_is_file(reference))
		ret = read_input(cli, reference, POLICY_FILE_MAX, &text);
	else if (cli_connect(cli, false) ||
		 sbx_policy_show(cli->client, reference, &loaded, cli->err))
		ret = -ENOENT;
	if (ret && !cli->options[OPTION_POLICY])
		error_hint(cli->err, "if the sandbox's policy is a file, name it with -p");
	buffer_add_text(&text, loaded ?: "");
	return ret ?: jsonc_parse(reference, text.data, text.size, schema_policy, policy, cli->err);
}

/* That of the sandbox, if it still runs. The caller frees it. */
static char *find_workspace(struct cli *cli)
{
	struct buffer path = { 0 };
	auto_json struct json_object *list = NULL;
	auto_free char *text = NULL;

	if (!cli_connect(cli, false) &&
	    !link_fetch(&cli->client->agent, message_new("sandboxes"), "list", &text, NULL))
		list = json_tokener_parse(text);
	for (size_t i = 0; i < jsonc_count(list); i++)
		if (!strcmp(field_text(jsonc_item(list, i), "sandbox") ?: "", cli->operands[0]))
			text_unescape(&path, field_text(jsonc_item(list, i), "workspace") ?: "");
	return path.data;
}

int author_suggest(struct cli *cli)
{
	const char *source = cli->operands[0], *reference = cli->options[OPTION_POLICY];
	bool is_id =
		strlen(source) == SANDBOX_ID_SIZE && !source[strspn(source, "0123456789abcdef")];
	auto_free char *workspace = is_id ? find_workspace(cli) : NULL;
	auto_json struct json_object *policy = NULL;
	auto_json struct json_object *name = NULL;
	auto_lesson struct lesson lesson = { 0 };
	int ret =
		lesson_init(&lesson, cli->options[OPTION_WORKSPACE] ?: workspace, false, cli->err);

	ret = ret ?: (is_id ? read_log : read_report)(cli, &lesson, &name);
	if (ret)
		return ret;
	if (!name)
		return error_set(cli->err, SBX_ERR_NOT_FOUND, "there is no denial in %s%s",
				 is_id ? "the log for " : "", source);
	if (!reference && policy_is_file(json_object_get_string(name)))
		return error_set(cli->err, SBX_ERR_INVALID, "name the sandbox's policy with -p");
	return read_policy(cli, reference ?: json_object_get_string(name), &policy)
		       ?: conclude(&lesson, policy, cli->err);
}
