// SPDX-License-Identifier: MIT
/* The public calls that write a policy: init, import, learn and suggest. */
#include <fcntl.h>
#include <string.h>

#include "author/compose.h"
#include "author/import.h"
#include "author/init/init.h"
#include "author/lesson.h"
#include "base/file.h"
#include "base/install.h"
#include "base/jsonc.h"
#include "base/path.h"
#include "base/text.h"
#include "lib/names.h"
#include "lib/options.h"
#include "lib/sandbox.h"
#include "policy/read/schema.h"

#define LEARNING INSTALL_PRESETS "/learning.json"
#define REPORT_MAX (64U << 20)
#define TOOL_TIMEOUT_MS 10000

DEFINE_CLEANUP(struct sbx_process *, sbx_process_free)
DEFINE_CLEANUP(struct sbx_result *, sbx_result_free)
DEFINE_CLEANUP(struct sbx_feed *, sbx_feed_free)

static int read_input(const char *path, size_t limit, struct buffer *text, struct sbx_error *err)
{
	int ret = strcmp(path, "-") ? file_read(AT_FDCWD, path, limit, text)
				    : file_read_fd(STDIN_FILENO, limit, text);

	return ret ? error_system(err, ret, "cannot read %s", path) : 0;
}

static int take_options(struct sbx_author_opts *opts, const struct sbx_author_opts *given,
			struct notes *notes, struct sbx_error *err)
{
	int ret = options_take(opts, given, SBX_AUTHOR_WIDEN, err);

	*notes = (struct notes){ opts->note, opts->context };
	return ret;
}

int sbx_policy_init(const struct sbx_author_opts *given, char **text, struct sbx_error *err)
{
	auto_cleanup(draft_done) struct draft draft = { 0 };
	auto_buffer struct buffer policy = { 0 };
	struct sbx_author_opts opts = { 0 };
	auto_free char *workspace = NULL;
	auto_closedir DIR *dir = NULL;
	int ret = take_options(&opts, given, &draft.teller, err);

	if (ret)
		return ret;
	workspace = realpath(opts.workspace ?: ".", NULL);
	dir = workspace ? opendir(workspace) : NULL;
	if (!dir)
		return error_system(err, errno, "cannot open the workspace %s",
				    opts.workspace ?: ".");
	draft.workspace = workspace;
	draft.patience_ms = opts.timeout_ms ?: TOOL_TIMEOUT_MS;
	ret = init_compose(&draft, &policy, err);
	if (!ret)
		*text = buffer_take(&policy);
	return ret;
}

int sbx_policy_import(const char *format, const char *file, const struct sbx_author_opts *given,
		      char **text, struct sbx_error *err)
{
	auto_cleanup(import_done) struct import import = { .home = getenv("HOME") ?: "/" };
	auto_buffer struct buffer settings = { 0 };
	struct sbx_author_opts opts = { 0 };
	auto_free char *workspace = NULL;
	struct notes notes;
	int ret = take_options(&opts, given, &notes, err);

	if (ret)
		return ret;
	import.widen = opts.flags & SBX_AUTHOR_WIDEN;
	import.workspace = workspace = realpath(opts.workspace ?: ".", NULL);
	if (!workspace)
		return error_system(err, errno, "cannot find the workspace %s",
				    opts.workspace ?: ".");
	ret = read_input(file, POLICY_FILE_MAX, &settings, err);
	ret = ret ?: import_settings(&import, format ?: "", file, &settings, err);
	for (size_t at = 0; at < import.notes.size; at += strlen(import.notes.data + at) + 1)
		notes_add(&notes, "%s", import.notes.data + at);
	return ret ?: compose_text(import.policy, text, err);
}

/* Returns the command's exit code. */
static int run_trusted(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *given,
		       const struct sbx_author_opts *opts, struct sbx_error *err)
{
	auto_cleanup(sbx_process_free_ptr) struct sbx_process *process = NULL;
	auto_cleanup(sbx_result_free_ptr) struct sbx_result *result = NULL;
	struct sbx_exec_opts command = { 0 };
	struct sbx_event event = { 0 };
	int ret = options_take(&command, given, 0, err);

	command.size = sizeof(command);
	command.flags = SBX_EXEC_STREAM | SBX_EXEC_LAST;
	ret = ret ?: sbx_spawn(sandbox, &command, &process, err);
	while (!ret && event.kind < SBX_EVENT_EXIT) {
		ret = sbx_process_next(process, -1, &event, err);
		if (!ret && event.size && opts->output)
			opts->output(opts->context, event.data, event.size);
	}
	ret = ret ?: sbx_process_wait(process, &result, err);
	if (ret)
		return ret;
	return result->error ? error_set(err, SBX_ERR_INVALID, "%s", result->error)
			     : result->exit_code;
}

/* The first call starts the survey, and the second gives what it found. */
static int survey(struct sbx_sandbox *sandbox, struct lesson *lesson, struct sbx_error *err)
{
	auto_json struct json_object *list = NULL;
	auto_free char *text = NULL;
	int ret = link_fetch(&sandbox->client->agent, sandbox_request("survey", sandbox->id),
			     "list", &text, err);

	list = ret ? NULL : json_tokener_parse(text);
	for (size_t i = 0; i < jsonc_count(list); i++)
		lesson_add(lesson, jsonc_item(list, i));
	return ret;
}

static int open_learning(struct sbx_client *client, const char *workspace, struct sbx_policy **out,
			 struct sbx_error *err)
{
	auto_free char *file = install_find(LEARNING);
	const struct sbx_policy_opts opts = { sizeof(opts), .policy = file,
					      .workspace = workspace };
	int ret = client_await(client, err);

	if (ret)
		return ret;
	if (!file)
		return error_set(err, SBX_ERR_INTERNAL, "this installation lacks " LEARNING);
	if (sbx_client_reports(client, 0))
		return sbx_policy_open(client, &opts, out, err);
	ret = error_set(err, SBX_ERR_UNENFORCEABLE,
			"learning needs BPF-LSM or a supervisor, and this host has neither");
	error_hint(err, "`sbxctl doctor` says why, and `sbxctl policy init` does without");
	return ret;
}

int sbx_policy_learn(struct sbx_client *client, const struct sbx_exec_opts *command,
		     const struct sbx_author_opts *given, int *exit_code, char **text,
		     struct sbx_error *err)
{
	auto_json struct json_object *learned = json_object_new_object();
	auto_policy_handle struct sbx_policy *policy = NULL;
	auto_sandbox struct sbx_sandbox *sandbox = NULL;
	auto_lesson struct lesson lesson = { 0 };
	struct sbx_author_opts opts = { 0 };
	int ret = take_options(&opts, given, &lesson.notes, err), status;

	ret = ret ?: open_learning(client, opts.workspace, &policy, err);
	ret = ret ?: lesson_init(&lesson, opts.workspace, true, err);
	ret = ret ?: sbx_acquire(policy, NULL, &sandbox, err);
	ret = ret ?: survey(sandbox, &lesson, err);
	if (ret)
		return ret;
	status = run_trusted(sandbox, command, &opts, err);
	if (status < 0)
		return status;
	if (status)
		notes_add(&lesson.notes,
			  "the command ended with status %d, so it may need more than it did now",
			  status);
	if (!compose_set(learned, NULL, "extends", json_object_new_string(LESSON_BASE)))
		return error_memory(err);
	ret = survey(sandbox, &lesson, err) ?: lesson_conclude(&lesson, learned, text, err);
	if (!ret && exit_code)
		*exit_code = status;
	return ret;
}

/* This and the next set *NAME to that of the denials' policy. */
static int read_report(const char *file, struct lesson *lesson, struct json_object **name,
		       struct sbx_error *err)
{
	auto_buffer struct buffer text = { 0 };
	auto_json struct json_object *report = NULL;
	struct json_object *denials;
	int ret = read_input(file, REPORT_MAX, &text, err);

	if (ret)
		return ret;
	report = json_tokener_parse(text.data ?: "");
	denials = field_get(report, "denials", json_type_array);
	if (!denials)
		return error_set(err, SBX_ERR_INVALID, "%s is no result of --report or --json",
				 file);
	for (size_t i = 0; i < jsonc_count(denials); i++)
		lesson_add(lesson, jsonc_item(denials, i));
	lesson->lost += field_number(report, "denials_lost");
	if (jsonc_count(denials))
		*name = json_object_get(
			field_get(jsonc_item(denials, 0), "policy", json_type_string));
	return 0;
}

static int read_log(struct sbx_client *client, const char *id, struct lesson *lesson,
		    struct json_object **name, struct sbx_error *err)
{
	const struct sbx_audit_opts opts = { sizeof(opts), .last = INT64_MAX, .sandbox = id };
	auto_cleanup(sbx_feed_free_ptr) struct sbx_feed *feed = NULL;
	int ret = sbx_audit_open(client, &opts, &feed, err);
	const char *text = NULL;

	while (!ret && !(ret = sbx_feed_next(feed, -1, &text, err)) && text) {
		auto_json struct json_object *record = json_tokener_parse(text);

		lesson_add(lesson, record);
		*name = *name ?: json_object_get(field_get(record, "policy", json_type_string));
	}
	return ret < 0 ? ret : 0;
}

/* A file keeps its own `extends`, so that the result can take its place. */
static int read_policy(struct sbx_client *client, const char *reference, struct buffer *text,
		       struct sbx_error *err)
{
	auto_free char *loaded = NULL;
	int ret;

	if (policy_is_preset(reference)) {
		buffer_printf(text, "{\"extends\": \"%s\"}", reference);
		return 0;
	}
	if (policy_is_file(reference))
		return read_input(reference, POLICY_FILE_MAX, text, err);
	ret = sbx_policy_show(client, reference, &loaded, err);
	buffer_add_text(text, loaded ?: "");
	return ret;
}

/* The sandbox's workspace, if it still runs. The caller frees it. */
static char *find_workspace(struct sbx_client *client, const char *id)
{
	struct buffer path = { 0 };
	auto_json struct json_object *list = NULL;
	auto_free char *text = NULL;

	if (!link_fetch(&client->agent, message_new("sandboxes"), "list", &text, NULL))
		list = json_tokener_parse(text);
	for (size_t i = 0; i < jsonc_count(list); i++)
		if (!strcmp(field_text(jsonc_item(list, i), "sandbox") ?: "", id))
			text_unescape(&path, field_text(jsonc_item(list, i), "workspace") ?: "");
	return path.data;
}

static int read_denials(struct sbx_client *client, const char *source, const char *workspace,
			struct lesson *lesson, struct json_object **name, struct sbx_error *err)
{
	auto_free char *its_workspace = NULL;
	char id[SBX_ID_LENGTH + 1];
	bool is_id;
	int ret;

	/* A sandbox could have written a file of its own name, so the name comes first. */
	source = names_resolve(client, source, id);
	is_id = sandbox_is_id(source);
	if (is_id && !client)
		return error_set(err, SBX_ERR_UNAVAILABLE,
				 "no agent can be asked for the denials of %s", source);
	if (is_id && !workspace)
		workspace = its_workspace = find_workspace(client, source);
	ret = lesson_init(lesson, workspace, false, err);
	if (ret)
		return ret;
	ret = is_id ? read_log(client, source, lesson, name, err)
		    : read_report(source, lesson, name, err);
	if (!ret && !*name)
		return error_set(err, SBX_ERR_NOT_FOUND, "there is no denial in %s%s",
				 is_id ? "the log for " : "", source);
	return ret;
}

int sbx_policy_suggest(struct sbx_client *client, const char *source,
		       const struct sbx_author_opts *given, char **text, struct sbx_error *err)
{
	auto_json struct json_object *policy = NULL;
	auto_json struct json_object *name = NULL;
	auto_buffer struct buffer old = { 0 };
	auto_lesson struct lesson lesson = { 0 };
	struct sbx_author_opts opts = { 0 };
	int ret = take_options(&opts, given, &lesson.notes, err);
	const char *reference;

	ret = ret ?: read_denials(client, source, opts.workspace, &lesson, &name, err);
	if (ret)
		return ret;
	reference = opts.policy ?: json_object_get_string(name);
	if (!opts.policy && policy_is_file(reference))
		return error_set(err, SBX_ERR_INVALID, "name the sandbox's policy with -p");
	ret = read_policy(client, reference, &old, err);
	if (ret && !opts.policy)
		error_hint(err, "if the sandbox's policy is a file, name it with -p");
	ret = ret ?: jsonc_parse(reference, old.data, old.size, schema_policy, &policy, err);
	return ret ?: lesson_conclude(&lesson, policy, text, err);
}
