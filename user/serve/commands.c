// SPDX-License-Identifier: MIT
/* The methods for commands in the foreground, and for cells. */
#include "serve/commands.h"

#include "base/jsonc.h"
#include "serve/stream.h"

DEFINE_CLEANUP(struct sbx_result *, sbx_result_free)

int exec_opts_of(struct call *call, struct sbx_exec_opts *opts)
{
	struct json_object *code = field_get(call->params, "code", json_type_string);
	const char **argv = NULL, **env = NULL;
	int ret = param_list(call, "argv", &argv) ?: param_pairs(call, "env", "=", &env);

	*opts = (struct sbx_exec_opts){
		.size = sizeof(*opts),
		.argv = argv,
		.shell = param_text(call, "shell"),
		.env = env,
		.cwd = param_text(call, "cwd"),
		.timeout_ms = param_number(call, "timeout_ms"),
		.language = param_text(call, "language"),
		.code = json_object_get_string(code),
		.code_size = json_object_get_string_len(code),
		.tools = call->handle ? call->handle->setup->tools : NULL,
	};
	return ret;
}

void exec_opts_done(struct sbx_exec_opts *opts)
{
	free((void *)opts->argv);
	free((void *)opts->env);
}

static void add_causes(struct json_object *list, const struct sbx_denial *const *denials)
{
	static const char *const causes[] = { "fixed", "no_grant", "deny" };

	for (size_t i = 0; i < jsonc_count(list) && denials[i]; i++) {
		field_set_text(jsonc_item(list, i), "cause", causes[denials[i]->cause]);
		field_set_text(jsonc_item(list, i), "missing", denials[i]->missing);
	}
}

/* The client may be on another machine, where it could neither read nor remove these. */
static void remove_overflow(const struct sbx_result *result)
{
	if (result->out->file)
		unlink(result->out->file);
	if (result->err->file)
		unlink(result->err->file);
}

int command_conclude(struct call *call, struct sbx_result *given)
{
	auto_cleanup(sbx_result_free_ptr) struct sbx_result *result = given;
	auto_free char *json = sbx_result_json(result, false);

	remove_overflow(result);
	call->result = json ? json_tokener_parse(json) : NULL;
	if (!call->result)
		return error_memory(&call->err);
	add_causes(jsonc_get(call->result, "denials"), result->denials);
	field_set_number(call->result, "stdout_dropped", result->out->total - result->out->size);
	field_set_number(call->result, "stderr_dropped", result->err->total - result->err->size);
	return stream_send(call, "stdout", result->out->data, result->out->size)
		       ?: stream_send(call, "stderr", result->err->data, result->err->size);
}

static int pass_input(struct call *call, struct sbx_process *process, bool *ended)
{
	auto_buffer struct buffer piece = { 0 };
	int ret = stream_take_input(call, &piece, ended);

	if (!ret && piece.size)
		ret = sbx_process_write(process, piece.data, piece.size, &call->err);
	if (!ret && *ended)
		ret = sbx_process_write(process, NULL, 0, &call->err);
	return ret;
}

static int pass_event(struct call *call, struct sbx_process *process, struct sbx_event *event)
{
	int ret = sbx_process_next(process, 0, event, &call->err);

	if (ret)
		return ret;
	if (event->kind == SBX_EVENT_STOPPED)
		return stream_send(call, "stopped", NULL, 0);
	if (!event->size)
		return 0;
	return stream_send(call, event->kind == SBX_EVENT_STDOUT ? "stdout" : "stderr", event->data,
			   event->size);
}

/* Input is taken only once the command has read the last, and output only while the client has
 * room. */
static int attend(struct call *call, struct sbx_process *process, bool input_ended)
{
	struct sbx_event event = { SBX_EVENT_NONE };
	int process_fd = -1;
	int ret = sbx_process_fd(process, &process_fd, &call->err);

	while (!ret && event.kind < SBX_EVENT_EXIT) {
		bool has_room;
		struct pollfd fds[3];

		if (!input_ended && !sbx_process_queued(process))
			ret = pass_input(call, process, &input_ended);
		has_room = stream_may_send(call);
		fds[0] = (struct pollfd){ has_room ? process_fd : -1, POLLIN };
		ret = ret ?: stream_poll(call, fds, 1, event.kind && has_room ? 0 : -1);
		if (!ret && has_room)
			ret = pass_event(call, process, &event);
	}
	return ret;
}

static void set_process(struct call *call, struct sbx_process *process)
{
	HOLD(&call->peer->lock);

	call->process = process;
}

static int run(struct call *call)
{
	auto_exec_opts struct sbx_exec_opts opts = { 0 };
	struct sbx_process *process = NULL;
	struct sbx_result *result = NULL;
	int ret = exec_opts_of(call, &opts);
	bool has_input = stream_has_input(call);

	opts.flags = param_bit(call, "stream", SBX_EXEC_STREAM) |
		     param_bit(call, "pty", SBX_EXEC_PTY) | param_bit(call, "last", SBX_EXEC_LAST) |
		     (has_input ? SBX_EXEC_STDIN : 0);
	opts.rows = param_number(call, "rows");
	opts.columns = param_number(call, "columns");
	ret = ret ?: sbx_spawn(call->sandbox, &opts, &process, &call->err);
	if (ret)
		return ret;
	set_process(call, process);
	if (opts.flags & SBX_EXEC_STREAM)
		ret = stream_send(call, "started", NULL, 0);
	ret = ret ?: attend(call, process, !has_input && !(opts.flags & SBX_EXEC_PTY));
	ret = ret ?: sbx_process_wait(process, &result, &call->err);
	set_process(call, NULL);
	/* This kills a command that was cancelled, with all that it started. */
	sbx_process_free(process);
	return ret ?: command_conclude(call, result);
}

/* Needs the peer's lock. NULL once the command has ended, which is a race and no error. */
static struct sbx_process *process_named(const struct call *call)
{
	const struct call *other = call_find(call->peer, jsonc_get(call->params, "call"));

	return other ? other->process : NULL;
}

static int send_signal(struct call *call)
{
	HOLD(&call->peer->lock);
	struct sbx_process *process = process_named(call);

	if (!process)
		return 0;
	return sbx_process_signal(process, (int)param_number(call, "signal"),
				  param_bit(call, "group", true), &call->err);
}

static int resize(struct call *call)
{
	HOLD(&call->peer->lock);
	struct sbx_process *process = process_named(call);

	if (!process)
		return 0;
	return sbx_process_resize(process, param_number(call, "rows"),
				  param_number(call, "columns"), &call->err);
}

static void send_output(void *call, int stream, const char *data, size_t size)
{
	stream_send(call, stream == 1 ? "stdout" : "stderr", data, size);
}

static int run_cell(struct call *call)
{
	const struct sbx_cell_opts cell = { sizeof(cell), param_text(call, "session"),
					    call->cancel_fd,
					    param_bit(call, "stream", true) ? send_output : NULL,
					    call };
	auto_exec_opts struct sbx_exec_opts opts = { 0 };
	struct sbx_result *result = NULL;
	int ret = exec_opts_of(call, &opts)
			  ?: sbx_run_cell(call->sandbox, &opts, &cell, &result, &call->err);

	return ret ?: command_conclude(call, result);
}

const struct method command_methods[] = {
	{ "run", run,
	  SHAPE_HANDLE SHAPE_COMMAND SHAPE_INPUT "stream:b pty:b rows:i columns:i last:b" },
	{ "signal", send_signal, "call:d! signal:i! group:b" },
	{ "resize", resize, "call:d! rows:i! columns:i!" },
	{ "cell", run_cell,
	  SHAPE_HANDLE "language:s! code:t! session:s env:o cwd:s timeout_ms:n stream:b" },
	{ NULL },
};
