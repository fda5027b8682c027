// SPDX-License-Identifier: MIT
/* The tools that run commands, and the wording of their results. */
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "base/jsonc.h"
#include "base/system.h"
#include "mcp/image.h"
#include "mcp/tool.h"

#define RUN_TIMEOUT_S 600
#define WAIT_TIMEOUT_S 60
#define TIMEOUT_MAX_S 86400
#define WAIT_SLICE_MS 200
#define DENIALS_SHOWN_MAX 20
/* For the denials in words, and for each list in structuredContent. The output gets the rest. */
#define DETAILS_ROOM 3000
#define CELL_ROOM 8000 /* for its value or its exception */
#define CELL_IMAGES_MAX 8

DEFINE_CLEANUP(struct sbx_process *, sbx_process_free)
DEFINE_CLEANUP(struct sbx_result *, sbx_result_free)
#define auto_result auto_cleanup(sbx_result_free_ptr)

static uint64_t timeout_ms(const struct call *call, uint64_t fallback_s)
{
	uint64_t seconds = call_count(call, "timeout_seconds") ?: fallback_s;

	return (seconds < TIMEOUT_MAX_S ? seconds : TIMEOUT_MAX_S) * 1000;
}

static void word_denial(struct buffer *out, const struct sbx_denial *denial)
{
	buffer_printf(out, "- %s was denied: %s %s, ", denial->comm[0] ? denial->comm : "a process",
		      denial->op, denial->target);
	if (denial->missing)
		buffer_printf(out, "because the policy's %s does not list it.\n", denial->missing);
	else
		buffer_printf(out, "by the rule \"%s\".\n", denial->rule);
}

static bool sounds_denied(const struct sbx_result *result)
{
	static const char *const phrases[] = { "Permission denied",
					       "Read-only file system",
					       "EACCES",
					       "EROFS",
					       "Could not resolve",
					       "in name resolution",
					       "Network is unreachable" };

	for (size_t i = 0; result->exit_code && i < ARRAY_SIZE(phrases); i++)
		if (strstr(result->err->data, phrases[i]))
			return true;
	return false;
}

static void word_denials(const struct call *call, const struct sbx_result *result,
			 struct buffer *out)
{
	uint64_t more = result->denials_lost;
	size_t shown = 0;

	for (const struct sbx_denial *const *denial = result->denials; *denial; denial++) {
		if (!(*denial)->allowed && shown++ < DENIALS_SHOWN_MAX)
			word_denial(out, *denial);
		else
			more += !(*denial)->allowed;
	}
	if (more)
		buffer_printf(out, "- and %" PRIu64 " more.\n", more);
	if (shown)
		buffer_add_text(
			out,
			"The sandbox's policy will deny these again, also with sudo. Work in the workspace or /tmp instead, or ask the user to change the policy.\n");
	else if (!call->session->reports_denials && sounds_denied(result))
		buffer_add_text(
			out,
			"That error may come from the sandbox's policy, whose file denials this host does not report. If so, work in the workspace or /tmp instead, or ask the user to change the policy.\n");
}

/* The text goes into both forms of the result, since a client may show the model only one. */
static void add_part(struct call *call, const char *key, const struct buffer *text)
{
	field_set(call->data, key, json_object_new_string_len(text->data ?: "", (int)text->size));
	call->text.failed |= text->failed;
	if (!text->data || !text->size)
		return;
	buffer_printf(&call->text, "--- %s\n", key);
	buffer_add(&call->text, text->data, text->size);
	if (text->data[text->size - 1] != '\n')
		buffer_add_text(&call->text, "\n");
}

static void add_output(struct call *call, const char *key, const struct sbx_output *output,
		       size_t room)
{
	auto_buffer struct buffer text = { 0 };

	show_text(&text, output->data, output->size, room);
	if (output->total > output->size)
		buffer_printf(&text, "\n[%" PRIu64 " more bytes are left out]",
			      output->total - output->size);
	if (output->file)
		unlink(output->file);
	add_part(call, key, &text);
}

/* Each stream gets half of ROOM, and what the other does not need. */
static void add_outputs(struct call *call, const struct sbx_result *result, size_t room)
{
	size_t out_size = shown_size(result->out->data, result->out->size);
	size_t err_size = shown_size(result->err->data, result->err->size);

	add_output(call, "stdout", result->out, room - MIN(err_size, room / 2));
	add_output(call, "stderr", result->err, room - MIN(out_size, room / 2));
}

/* Returns how many items it removed. */
static size_t shorten_list(struct json_object *list)
{
	size_t count = json_object_array_length(list), kept = 0;

	for (size_t size = 0; kept < count; kept++) {
		size += shown_json_size(json_object_array_get_idx(list, kept)) + 1;
		if (size > DETAILS_ROOM)
			break;
	}
	if (kept < count)
		json_object_array_del_idx(list, kept, count - kept);
	return count - kept;
}

static void shorten_lists(struct json_object *data)
{
	auto_json struct json_object *left_out = json_object_new_object();

	json_object_object_foreach(data, key, value) {
		size_t count =
			json_object_is_type(value, json_type_array) ? shorten_list(value) : 0;

		if (count && left_out)
			json_object_object_add(left_out, key, json_object_new_uint64(count));
	}
	if (left_out && json_object_object_length(left_out))
		field_set(data, "left_out", take_ptr(&left_out));
}

static int add_images(struct call *call, struct json_object *images)
{
	size_t shown = 0;
	int ret = 0;

	for (size_t i = 0; !ret && i < jsonc_count(images) && shown < CELL_IMAGES_MAX; i++) {
		const char *data = field_text(jsonc_item(images, i), "data");

		if (strlen(data) / 4 * 3 > IMAGE_BYTES_MAX)
			continue;
		ret = call_add_image(
			call, image_block_encoded(field_text(jsonc_item(images, i), "type"), data));
		shown++;
	}
	if (shown < jsonc_count(images))
		buffer_printf(&call->text,
			      "%zu images are left out, since they are too many or too large.\n",
			      jsonc_count(images) - shown);
	return ret;
}

/* Replaces "cell" in the call's data with what a model needs of it. */
static int add_cell(struct call *call)
{
	auto_json struct json_object *cell =
		json_object_get(field_get(call->data, "cell", json_type_object));
	const char *trace = field_text(field_get(cell, "exception", json_type_object), "traceback");
	const char *outcome = trace ?: field_text(cell, "value");
	auto_buffer struct buffer text = { 0 };
	int ret;

	json_object_object_del(call->data, "cell");
	field_set_flag(call->data, "session_started", field_number(cell, "number") == 1);
	field_set_flag(call->data, "session_ended", field_flag(cell, "ended"));
	if (field_flag(cell, "ended"))
		buffer_add_text(&call->text,
				"The session has ended, and its variables are lost.\n");
	else if (field_number(cell, "number") == 1)
		buffer_add_text(&call->text, "This started a new session.\n");
	ret = add_images(call, field_get(cell, "images", json_type_array));
	if (outcome) {
		show_text(&text, outcome, strlen(outcome), CELL_ROOM);
		add_part(call, trace ? "exception" : "value", &text);
	}
	return ret;
}

static int conclude(struct call *call, const struct sbx_result *result)
{
	auto_free char *json = sbx_result_json(result, false);
	auto_buffer struct buffer denials = { 0 };
	auto_buffer struct buffer policy = { 0 };
	size_t used;

	call->data = json ? json_tokener_parse(json) : NULL;
	word_denials(call, result, &denials);
	show_text(&policy, denials.data ?: "", denials.size, DETAILS_ROOM);
	if (!call->data || denials.failed || policy.failed)
		return error_memory(&call->err);
	json_object_object_del(call->data, "unenforced");
	shorten_lists(call->data);
	buffer_printf(&call->text, "Exit status %d.", result->exit_code);
	for (const char *const *limit = result->limits_hit; *limit; limit++)
		buffer_printf(&call->text, " It reached its limit: %s.", *limit);
	buffer_printf(&call->text, "%s%s\n", result->error ? " " : "", result->error ?: "");
	if (result->cell && add_cell(call))
		return -ENOMEM;
	used = shown_json_size(call->data) + shown_size(policy.data, policy.size);
	add_outputs(call, result, SHOWN_CONTENT_MAX - MIN(used, SHOWN_CONTENT_MAX - DETAILS_ROOM));
	add_part(call, "policy", &policy);
	call->failed = result->exit_code;
	return 0;
}

static int attend(struct call *call, struct sbx_process *process)
{
	struct pollfd fds[] = { { -1, POLLIN }, { call->cancel_fd, POLLIN } };
	int ret = sbx_process_fd(process, &fds[0].fd, &call->err);
	struct sbx_event event;

	while (!ret && !(ret = sbx_process_next(process, 0, &event, &call->err)) &&
	       event.kind < SBX_EVENT_EXIT) {
		poll(fds, ARRAY_SIZE(fds), event.kind == SBX_EVENT_NONE ? -1 : 0);
		if (fds[1].revents)
			return error_set(&call->err, SBX_ERR_UNAVAILABLE, "cancelled");
	}
	return ret;
}

static struct sbx_exec_opts options_of(const struct call *call, const char *const *env,
				       uint64_t timeout_s)
{
	struct json_object *input = field_get(call->arguments, "stdin", json_type_string);

	return (struct sbx_exec_opts){
		.size = sizeof(struct sbx_exec_opts),
		.shell = field_text(call->arguments, "command"),
		.language = field_text(call->arguments, "language"),
		.code = field_text(call->arguments, "code"),
		.env = env,
		.cwd = field_text(call->arguments, "cwd"),
		.input = json_object_get_string(input),
		.input_size = json_object_get_string_len(input),
		.timeout_ms = timeout_ms(call, timeout_s),
		.tools = call->session->tools,
	};
}

/* Freeing the process kills a command that was cancelled, with all that it started. */
static int run(struct call *call)
{
	auto_free const char **env = field_pairs(call->arguments, "env", "=");
	const struct sbx_exec_opts opts = options_of(call, env, RUN_TIMEOUT_S);
	auto_cleanup(sbx_process_free_ptr) struct sbx_process *process = NULL;
	auto_result struct sbx_result *result = NULL;
	int ret = env ? sbx_spawn(call->sandbox, &opts, &process, &call->err)
		      : error_memory(&call->err);

	ret = ret ?: attend(call, process);
	ret = ret ?: sbx_process_wait(process, &result, &call->err);
	return ret ?: conclude(call, result);
}

static int run_code(struct call *call)
{
	const struct sbx_cell_opts cell = { sizeof(cell), field_text(call->arguments, "session"),
					    call->cancel_fd };
	auto_free const char **env = field_pairs(call->arguments, "env", "=");
	const struct sbx_exec_opts opts = options_of(call, env, RUN_TIMEOUT_S);
	auto_result struct sbx_result *result = NULL;

	if (!cell.session)
		return run(call);
	if (!env)
		return error_memory(&call->err);
	return sbx_run_cell(call->sandbox, &opts, &cell, &result, &call->err)
		       ?: conclude(call, result);
}

static int start(struct call *call)
{
	auto_free const char **env = field_pairs(call->arguments, "env", "=");
	const struct sbx_exec_opts opts = options_of(call, env, 0);
	uint64_t job = 0;
	int ret = env ? sbx_job_start(call->sandbox, &opts, &job, &call->err)
		      : error_memory(&call->err);

	if (ret)
		return ret;
	buffer_printf(&call->text, "Started job %" PRIu64 ".", job);
	call->data = json_object_new_object();
	field_set_number(call->data, "job", job);
	return 0;
}

static int list(struct call *call)
{
	auto_free char *json = NULL;
	int ret = sbx_job_list(call->sandbox, &json, &call->err);

	if (!ret)
		buffer_add_text(&call->text, json);
	return ret;
}

static int output(struct call *call)
{
	uint64_t offset = call_count(call, "offset");
	auto_free char *data = NULL;
	size_t size = 0;
	int ret = sbx_job_output(call->sandbox, call_count(call, "job"),
				 field_flag(call->arguments, "stderr") ? 2 : 1, &offset, &data,
				 &size, &call->err);

	if (ret)
		return ret;
	show_text(&call->text, data ?: "", size, SHOWN_CONTENT_MAX);
	buffer_printf(&call->text, "\n[next offset: %" PRIu64 "]", offset);
	return 0;
}

static int await(struct call *call)
{
	uint64_t deadline_us = clock_now_us() + timeout_ms(call, WAIT_TIMEOUT_S) * 1000;
	auto_result struct sbx_result *result = NULL;
	int ret;

	do
		ret = sbx_job_wait(call->sandbox, call_count(call, "job"), WAIT_SLICE_MS, &result,
				   &call->err);
	while (ret && call->err.code == SBX_ERR_TIMEOUT && clock_now_us() < deadline_us &&
	       !call_is_cancelled(call));
	if (!ret || call->err.code != SBX_ERR_TIMEOUT)
		return ret ?: conclude(call, result);
	buffer_add_text(&call->text, "The job still runs.");
	return 0;
}

static int stop(struct call *call)
{
	buffer_add_text(&call->text, "Killed.");
	return sbx_job_kill(call->sandbox, call_count(call, "job"), SIGKILL, &call->err);
}

#define COMMAND                                                        \
	{                                                              \
		"command", PARAMETER_TEXT, true, "A line for /bin/sh." \
	}
#define CWD                                                                               \
	{                                                                                 \
		"cwd", PARAMETER_TEXT, false, "Where to start; by default the workspace." \
	}
#define ENV                                                        \
	{                                                          \
		"env", PARAMETER_TEXTS, false, "Variables to add." \
	}
#define STDIN                                                 \
	{                                                     \
		"stdin", PARAMETER_BYTES, false, "Its input." \
	}
#define TIMEOUT(what)                                           \
	{                                                       \
		"timeout_seconds", PARAMETER_COUNT, false, what \
	}
#define JOB                                                 \
	{                                                   \
		"job", PARAMETER_COUNT, true, "Its number." \
	}

const struct tool command_tools[] = {
	{ "run_command",
	  "Run a shell command in the sandbox and wait for it. The result names what the policy denied.",
	  run,
	  0,
	  { COMMAND, CWD, ENV, STDIN, TIMEOUT("Kill it after this long; by default 600.") } },
	{ "run_code",
	  "Run a snippet of code in the sandbox, with no quoting to get right.",
	  run_code,
	  0,
	  { { "language", PARAMETER_TEXT, true, "sh, bash, python or node." },
	    { "code", PARAMETER_TEXT, true, "The source." },
	    { "session", PARAMETER_TEXT, false,
	      "For python and node: any name. Calls with the same one share their variables, as in a notebook, and give the last expression's value, plots and what display() is given." },
	    CWD,
	    ENV,
	    STDIN,
	    TIMEOUT("Kill it after this long; by default 600.") } },
	{ "job_start",
	  "Start a shell command in the background, such as a server. Returns the job's number.",
	  start,
	  0,
	  { COMMAND, CWD, ENV, TIMEOUT("Kill it after this long; by default never.") } },
	{ "job_list", "List the sandbox's background jobs.", list, TOOL_READS },
	{ "job_output",
	  "Read what a job has written so far.",
	  output,
	  TOOL_READS,
	  { JOB,
	    { "stderr", PARAMETER_FLAG, false, "Read stderr instead of stdout." },
	    { "offset", PARAMETER_COUNT, false, "The \"next offset\" of the last read." } } },
	{ "job_wait",
	  "Wait for a job to end, and get its result.",
	  await,
	  TOOL_READS,
	  { JOB, TIMEOUT("Stop waiting after this long; by default 60.") } },
	{ "job_kill", "Kill a job, with all that it started.", stop, 0, { JOB } },
	{ NULL },
};
