// SPDX-License-Identifier: MIT
/* Background commands. */
#include <inttypes.h>
#include <signal.h>

#include "base/system.h"
#include "lib/exec.h"
#include "lib/options.h"
#include "lib/result.h"

static struct json_object *about_job(const char *kind, uint64_t job)
{
	struct json_object *request = message_new(kind);

	field_set_number(request, "job", job);
	return request;
}

int sbx_job_start(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts, uint64_t *job,
		  struct sbx_error *err)
{
	auto_message struct message reply = { 0 };
	auto_connection struct connection *conn = NULL;
	struct sbx_exec_opts known = { 0 };
	auto_close int input = -1;
	int ret = options_take(&known, opts, 0, err);

	if (!ret && known.stdio)
		return error_set(err, SBX_ERR_INVALID, "a background command takes no `stdio`");
	if (!ret && known.input && (input = memfd_from(known.input, known.input_size)) < 0)
		return error_system(err, input, "cannot send the input");
	ret = ret ?: link_take(&sandbox->worker, &conn, err);
	if (!ret)
		ret = exec_send(sandbox, conn, "job_start", &known,
				(const int[]){ input, SBX_STDIO_DEFAULT, SBX_STDIO_DEFAULT }, err);
	ret = ret ?: connection_receive(conn, -1, &reply, err);
	ret = ret ?: message_expect(&reply, "done", err);
	if (!ret)
		*job = field_number(reply.json, "job");
	return ret;
}

int sbx_job_list(struct sbx_sandbox *sandbox, char **json, struct sbx_error *err)
{
	return link_fetch(&sandbox->worker, message_new("jobs"), "list", json, err);
}

int sbx_job_output(struct sbx_sandbox *sandbox, uint64_t job, int stream, uint64_t *offset,
		   char **data, size_t *size, struct sbx_error *err)
{
	struct json_object *request = about_job("job_output", job);
	auto_message struct message reply = { 0 };
	auto_buffer struct buffer content = { 0 };
	int ret;

	field_set_number(request, "stream", (unsigned int)stream);
	field_set_number(request, "offset", *offset);
	ret = link_call(&sandbox->worker, request, -1, "output", &reply, err)
		      ?: message_bulk(&reply, &content, err);
	if (ret)
		return ret;
	*offset = field_number(reply.json, "offset");
	*size = content.size;
	*data = take_ptr(&content.data);
	return 0;
}

static int fetch_output(struct sbx_sandbox *sandbox, uint64_t job, int stream,
			struct capture *capture, struct sbx_error *err)
{
	int ret = sbx_job_output(sandbox, job, stream, &capture->total, &capture->kept.data,
				 &capture->kept.size, err);

	capture->kept.capacity = capture->kept.size + 1;
	return ret;
}

/* Takes REQUEST, whose reply may take long. Giving up closes the connection, which cancels it. */
static int await_reply(struct sbx_sandbox *sandbox, struct json_object *request, int timeout_ms,
		       struct message *reply, struct sbx_error *err)
{
	auto_json struct json_object *owned = request;
	auto_connection struct connection *conn = NULL;
	int ret = link_open(&sandbox->worker, &conn, err);

	if (ret)
		return ret;
	conn->spoiled = true;
	/* The reply to a ping shows that what has already happened would have been reported. */
	ret = connection_send(conn, take_ptr(&owned), NULL, 0, err)
		      ?: connection_call(conn, message_new("ping"), -1, NULL, reply, err);
	if (ret || !message_is(reply, "done"))
		return ret;
	message_done(reply);
	return connection_receive(conn, timeout_ms, reply, err);
}

int sbx_job_follow(struct sbx_sandbox *sandbox, uint64_t job, int stream, int timeout_ms,
		   uint64_t *offset, char **data, size_t *size, struct sbx_error *err)
{
	struct json_object *request = about_job("job_follow", job);
	auto_message struct message reply = { 0 };
	int ret;

	field_set_number(request, "stream", (unsigned int)stream);
	field_set_number(request, "offset", *offset);
	ret = await_reply(sandbox, request, timeout_ms, &reply, err);
	if (ret == -ETIMEDOUT)
		return error_set(err, SBX_ERR_TIMEOUT, "job %" PRIu64 " has written no more", job);
	ret = ret ?: message_expect(&reply, "progress", err);
	ret = ret ?: sbx_job_output(sandbox, job, stream, offset, data, size, err);
	return ret ?: !field_flag(reply.json, "running");
}

int sbx_job_wait(struct sbx_sandbox *sandbox, uint64_t job, int timeout_ms,
		 struct sbx_result **result, struct sbx_error *err)
{
	auto_message struct message reply = { 0 };
	struct capture output[2] = { { 0 }, { 0 } };
	int ret = await_reply(sandbox, about_job("job_wait", job), timeout_ms, &reply, err);

	if (ret == -ETIMEDOUT)
		return error_set(err, SBX_ERR_TIMEOUT, "job %" PRIu64 " still runs", job);
	ret = ret ?: message_expect(&reply, "exit", err);
	for (int i = 0; !ret && i < 2; i++)
		ret = fetch_output(sandbox, job, i + 1, &output[i], err);
	ret = ret ?: result_make(sandbox, reply.json, output, result, err);
	capture_done(&output[0]);
	capture_done(&output[1]);
	return ret;
}

int sbx_job_kill(struct sbx_sandbox *sandbox, uint64_t job, int signal, struct sbx_error *err)
{
	struct json_object *request;

	if (signal <= 0 || signal >= NSIG)
		return error_set(err, SBX_ERR_INVALID, "there is no signal %d", signal);
	request = about_job("job_kill", job);
	field_set_number(request, "signal", signal);
	return link_call(&sandbox->worker, request, -1, "done", NULL, err);
}
