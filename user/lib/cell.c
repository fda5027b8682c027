// SPDX-License-Identifier: MIT
/* One cell: code that an interpreter runs, with its output, its report and its denials. */
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/jsonc.h"
#include "base/path.h"
#include "base/system.h"
#include "lib/interpreter.h"
#include "lib/options.h"
#include "lib/result.h"

#define REPORT_MAX (32U << 20)
#define IMAGES_MAX 64
#define CHUNK 65536
/* The most that two pipes hold. What comes after that was written after the cell's end. */
#define LEFTOVER_MAX (2U << 20)
#define INTERRUPT_PATIENCE_US 1000000
#define EXIT_TIMED_OUT 124

struct cell {
	struct sbx_cell_opts opts;
	struct interpreter *interpreter;
	struct buffer request;
	size_t sent;
	struct buffer report;
	struct capture captures[2];
	uint64_t started_us;
	uint64_t due_us; /* of the timeout, or else of the kill; 0 for never */
	bool must_stop;
	bool was_interrupted;
	bool timed_out;
	bool reported;
	bool hung_up; /* no report will come */
	bool ended;   /* the interpreter has */
};

static void cell_done(struct cell *cell)
{
	if (cell->interpreter)
		interpreter_put(cell->interpreter);
	buffer_done(&cell->request);
	buffer_done(&cell->report);
	capture_done(&cell->captures[0]);
	capture_done(&cell->captures[1]);
}

static int word_request(struct cell *cell, const struct sbx_sandbox *sandbox,
			const struct sbx_exec_opts *opts, struct sbx_error *err)
{
	auto_json struct json_object *request = json_object_new_object();
	auto_free char *cwd = opts->cwd ? path_join(sandbox->profile->workspace, opts->cwd) : NULL;
	size_t size;

	if (!opts->code || opts->argv || opts->shell || opts->input_size || opts->stdio)
		return error_set(err, SBX_ERR_INVALID,
				 "a cell needs `code`, and takes no arguments and no input");
	size = opts->code_size ?: strlen(opts->code);
	if (size > SBX_SNIPPET_MAX)
		return error_set(err, SBX_ERR_LIMIT, "a cell may have %u MiB",
				 SBX_SNIPPET_MAX >> 20);
	field_set(request, "code", json_object_new_string_len(opts->code, (int)size));
	field_set_text(request, "cwd", cwd);
	field_set_texts(request, "env", opts->env);
	json_printable(&cell->request, request);
	buffer_add_text(&cell->request, "\n");
	return cell->request.failed || (opts->cwd && !cwd) ? error_memory(err) : 0;
}

/* Passes on what the interpreter has written so far. */
static int take_output(struct cell *cell, struct sbx_error *err)
{
	struct sbx_event event = { SBX_EVENT_STDOUT };

	for (size_t taken = 0; event.kind && !cell->ended && taken < LEFTOVER_MAX;) {
		int ret = sbx_process_next(cell->interpreter->process, 0, &event, err);
		int stream = event.kind == SBX_EVENT_STDOUT ? 1 : 2;

		if (ret)
			return ret;
		cell->ended = event.kind >= SBX_EVENT_EXIT;
		/* An event without output counts too, so that a flood of them cannot hold this up.
		 */
		taken += event.size ?: CHUNK;
		if (event.size && cell->opts.output)
			cell->opts.output(cell->opts.context, stream, event.data, event.size);
		else if (event.size)
			capture_add(&cell->captures[stream - 1], event.data, event.size);
	}
	return 0;
}

/* An interpreter that has ended since the last cell is replaced. */
static int prepare(struct cell *cell, const struct sbx_exec_opts *opts, struct sbx_error *err)
{
	struct interpreter *interpreter = cell->interpreter;

	if (interpreter->process && (take_output(cell, NULL) || cell->ended))
		interpreter_stop(interpreter);
	cell->ended = false;
	return interpreter->process ? 0 : interpreter_start(interpreter, opts, err);
}

static void send_request(struct cell *cell)
{
	ssize_t sent = send(cell->interpreter->socket, cell->request.data + cell->sent,
			    cell->request.size - cell->sent, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (sent >= 0)
		cell->sent += sent;
	else if (errno != EAGAIN)
		cell->sent = cell->request.size;
}

static int receive_report(struct cell *cell, struct sbx_error *err)
{
	char *end = buffer_reserve(&cell->report, CHUNK);
	ssize_t got;

	if (!end)
		return error_memory(err);
	got = recv(cell->interpreter->socket, end, CHUNK, MSG_DONTWAIT);
	if (got <= 0) {
		cell->hung_up = !got || errno != EAGAIN;
		return 0;
	}
	buffer_resize(&cell->report, cell->report.size + got);
	cell->reported = memchr(end, '\n', got);
	if (cell->report.size > REPORT_MAX)
		return error_set(
			err, SBX_ERR_LIMIT,
			"a cell's value and images may take %u MiB, so its interpreter was ended",
			REPORT_MAX >> 20);
	return 0;
}

static int wait_ms(const struct cell *cell)
{
	uint64_t now_us = clock_now_us();

	if (!cell->due_us)
		return -1;
	return now_us < cell->due_us ? (int)MIN((cell->due_us - now_us) / 1000 + 1, INT_MAX) : 0;
}

/* SIGINT would be lost before the cell has begun, which the report's first byte tells. */
static int stop_if_due(struct cell *cell, bool is_cancelled, struct sbx_error *err)
{
	struct sbx_process *process = cell->interpreter->process;
	bool is_due = !wait_ms(cell);

	if (cell->must_stop && is_due) {
		cell->due_us = 0;
		return sbx_process_signal(process, SIGKILL, true, err);
	}
	if (is_cancelled || is_due) {
		cell->must_stop = true;
		cell->timed_out = !is_cancelled;
		cell->due_us = clock_now_us() + INTERRUPT_PATIENCE_US;
	}
	if (!cell->must_stop || cell->was_interrupted || !cell->report.size)
		return 0;
	cell->was_interrupted = true;
	return sbx_process_signal(process, SIGINT, true, err);
}

/* Waits for something to happen, and deals with it. */
static int step(struct cell *cell, int process_fd, struct sbx_error *err)
{
	bool sending = cell->sent < cell->request.size;
	struct pollfd fds[] = {
		{ cell->hung_up ? -1 : cell->interpreter->socket, sending ? POLLOUT : POLLIN },
		{ cell->must_stop ? -1 : (int)cell->opts.cancel_fd, POLLIN },
		{ process_fd, POLLIN },
	};
	int ret = 0;

	if (poll(fds, ARRAY_SIZE(fds), wait_ms(cell)) < 0)
		return errno == EINTR ? 0 : error_system(err, errno, "cannot wait for the cell");
	if (fds[0].revents && sending)
		send_request(cell);
	else if (fds[0].revents)
		ret = receive_report(cell, err);
	if (!ret && !cell->reported)
		ret = stop_if_due(cell, fds[1].revents, err);
	return ret ?: take_output(cell, err);
}

/* Sets KEY in TO to the string in FROM, or to null. */
static void copy_text(struct json_object *to, struct json_object *from, const char *key)
{
	field_set(to, key, json_object_get(field_get(from, key, json_type_string)));
}

static bool is_image(struct json_object *image)
{
	static const char base64[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	const char *type = field_text(image, "type") ?: "", *data = field_text(image, "data") ?: "";
	size_t size = strlen(data), digits = strspn(data, base64);

	return (!strcmp(type, "image/png") || !strcmp(type, "image/jpeg")) && size &&
	       size % 4 == 0 && size - digits <= 2 && digits + strspn(data + digits, "=") == size;
}

static struct json_object *copy_images(struct json_object *given)
{
	struct json_object *images = json_object_new_array();

	for (size_t i = 0; images && i < jsonc_count(given) && i < IMAGES_MAX; i++) {
		struct json_object *image;

		if (!is_image(jsonc_item(given, i)))
			continue;
		image = json_object_new_object();
		copy_text(image, jsonc_item(given, i), "type");
		copy_text(image, jsonc_item(given, i), "data");
		json_object_array_add(images, image);
	}
	return images;
}

/* The cell's own code can write the report, so only fields of the expected types are passed on. */
static struct json_object *describe(const struct cell *cell, struct json_object *report)
{
	struct json_object *given = field_get(report, "exception", json_type_object);
	struct json_object *exception = given ? json_object_new_object() : NULL;
	struct json_object *json = json_object_new_object();

	field_set_text(exception, "name", field_text(given, "name") ?: "");
	field_set_text(exception, "message", field_text(given, "message") ?: "");
	field_set_text(exception, "traceback", field_text(given, "traceback") ?: "");
	field_set_number(json, "number", cell->interpreter->cells);
	copy_text(json, report, "value");
	field_set(json, "exception", exception);
	field_set(json, "images", copy_images(field_get(report, "images", json_type_array)));
	field_set_flag(json, "ended", cell->ended);
	return json;
}

/* Makes what the worker says of the interpreter hold for the cell. */
static void amend(struct json_object *state, const struct cell *cell, bool raised)
{
	struct json_object *limits = field_get(state, "limits_hit", json_type_array);

	field_set_number(state, "elapsed_us", clock_now_us() - cell->started_us);
	if (!cell->ended)
		field_set_number(state, "exit_code", raised);
	if (cell->timed_out)
		field_set_number(state, "exit_code", EXIT_TIMED_OUT);
	if (cell->timed_out && limits)
		json_object_array_add(limits, json_object_new_string("timeout"));
}

static int conclude(struct cell *cell, struct sbx_result **result, struct sbx_error *err)
{
	struct interpreter *interpreter = cell->interpreter;
	auto_json struct json_object *report = NULL;
	struct json_object *state = NULL;
	int ret = 0;

	if (cell->reported && json_parse(cell->report.data, cell->report.size,
					 JSON_TOKENER_DEFAULT_DEPTH, &report, NULL))
		return error_set(err, SBX_ERR_PROTOCOL,
				 "the interpreter's report is malformed, so it was ended");
	ret = process_checkpoint(interpreter->process, &state, err);
	if (ret)
		return ret;
	cell->ended = !exit_is_checkpoint(state);
	amend(state, cell, field_get(report, "exception", json_type_object));
	ret = result_make(interpreter->sandbox, state, cell->captures, result, err);
	if (!ret)
		result_set_cell(*result, describe(cell, report));
	return ret;
}

static int run(struct cell *cell, const struct sbx_exec_opts *opts, struct sbx_result **result,
	       struct sbx_error *err)
{
	struct interpreter *interpreter = cell->interpreter;
	uint64_t timeout_ms = process_timeout_ms(interpreter->sandbox, opts->timeout_ms);
	int process_fd = -1;
	int ret = prepare(cell, opts, err);

	interpreter->cells++;
	cell->started_us = clock_now_us();
	if (timeout_ms)
		cell->due_us = cell->started_us + MIN(timeout_ms, INT64_MAX / 1000) * 1000;
	ret = ret ?: sbx_process_fd(interpreter->process, &process_fd, err);
	while (!ret && !cell->reported && !cell->ended)
		ret = step(cell, process_fd, err);
	ret = ret ?: conclude(cell, result, err);
	if (ret || cell->ended)
		interpreter_stop(interpreter);
	return ret;
}

int sbx_run_cell(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts,
		 const struct sbx_cell_opts *given, struct sbx_result **result,
		 struct sbx_error *err)
{
	const uint64_t limit = sandbox->profile->output_limit;
	auto_cleanup(cell_done) struct cell cell = { .captures = { { limit }, { limit } } };
	struct sbx_exec_opts known = { 0 };
	int ret = options_take(&known, opts, 0, err);

	ret = ret ?: options_copy(&cell.opts, sizeof(cell.opts), given, err);
	ret = ret ?: word_request(&cell, sandbox, &known, err);
	cell.opts.cancel_fd = cell.opts.cancel_fd ?: -1;
	if (!ret)
		ret = interpreter_take(sandbox, known.language, cell.opts.session ?: "default",
				       (int)cell.opts.cancel_fd, &cell.interpreter, err);
	return ret ?: run(&cell, &known, result, err);
}
