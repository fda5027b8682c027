// SPDX-License-Identifier: MIT
/* The methods for background commands. */
#include <signal.h>
#include <sys/param.h>

#include "serve/commands.h"
#include "serve/stream.h"

#define INPUT_MAX (64U << 20)
/* libsbx's waits cannot be cancelled, so they last this long at a time. */
#define WAIT_SLICE_MS 200

static int start(struct call *call)
{
	auto_exec_opts struct sbx_exec_opts opts = { 0 };
	auto_buffer struct buffer input = { 0 };
	uint64_t job = 0;
	int ret = exec_opts_of(call, &opts) ?: stream_take_all_input(call, INPUT_MAX, &input);

	opts.input = input.size ? input.data : NULL;
	opts.input_size = input.size;
	ret = ret ?: sbx_job_start(call->sandbox, &opts, &job, &call->err);
	call->result = json_object_new_uint64(job);
	return ret;
}

static int list(struct call *call)
{
	return sbx_job_list(call->sandbox, &call->json, &call->err);
}

/* Returns 1 with the last of the output. */
static int follow(struct call *call, int stream, uint64_t *offset, char **data, size_t *size)
{
	struct pollfd fds[2];
	int ret;

	do {
		ret = sbx_job_follow(call->sandbox, param_number(call, "job"), stream,
				     WAIT_SLICE_MS, offset, data, size, &call->err);
		if (ret >= 0 || call->err.code != SBX_ERR_TIMEOUT)
			return ret;
		ret = stream_poll(call, fds, 0, 0);
	} while (!ret);
	return ret;
}

static int output(struct call *call)
{
	int stream = param_bit(call, "stderr", true) ? 2 : 1;
	uint64_t offset = param_number(call, "offset");
	auto_free char *data = NULL;
	size_t size = 0;
	int ret;

	if (param_bit(call, "wait", true))
		ret = follow(call, stream, &offset, &data, &size);
	else
		ret = sbx_job_output(call->sandbox, param_number(call, "job"), stream, &offset,
				     &data, &size, &call->err);
	if (ret < 0)
		return ret;
	call->result = json_object_new_object();
	field_set_number(call->result, "offset", offset);
	field_set_flag(call->result, "ended", ret);
	return stream_send(call, "data", data ?: "", size);
}

static int await(struct call *call)
{
	uint64_t left_ms =
		param_is_given(call, "timeout_ms") ? param_number(call, "timeout_ms") : UINT64_MAX;
	struct sbx_result *result = NULL;
	struct pollfd fds[2];

	for (;; left_ms -= WAIT_SLICE_MS) {
		int ret = sbx_job_wait(call->sandbox, param_number(call, "job"),
				       (int)MIN(left_ms, WAIT_SLICE_MS), &result, &call->err);

		if (!ret)
			return command_conclude(call, result);
		if (call->err.code != SBX_ERR_TIMEOUT || left_ms <= WAIT_SLICE_MS)
			return ret;
		ret = stream_poll(call, fds, 0, 0);
		if (ret)
			return ret;
	}
}

static int stop(struct call *call)
{
	int signal = param_is_given(call, "signal") ? (int)param_number(call, "signal") : SIGKILL;

	return sbx_job_kill(call->sandbox, param_number(call, "job"), signal, &call->err);
}

static int watch(struct call *call)
{
	struct sbx_feed *feed = NULL;

	return sbx_job_watch(call->sandbox, &feed, &call->err) ?: stream_send_feed(call, feed);
}

const struct method job_methods[] = {
	{ "job_start", start, SHAPE_HANDLE SHAPE_COMMAND SHAPE_INPUT },
	{ "job_list", list, SHAPE_HANDLE },
	{ "job_output", output, SHAPE_HANDLE "job:n! stderr:b offset:n wait:b" },
	{ "job_wait", await, SHAPE_HANDLE "job:n! timeout_ms:n" },
	{ "job_kill", stop, SHAPE_HANDLE "job:n! signal:i" },
	{ "job_watch", watch, SHAPE_HANDLE },
	{ NULL },
};
