// SPDX-License-Identifier: MIT
/*
 * The JSON-RPC server, with raw bytes. The input is all that a client sends. The method "echo"
 * sends its bytes and its "text" back, "wait" runs until it is cancelled, and "ask" asks the
 * client.
 */
#include <poll.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/system.h"
#include "rpc/base64.h"
#include "rpc/state.h"
#include "support/target.h"

#define OUTPUT_MAX (64U << 20)

struct session {
	struct rpc_server *server;
	size_t requests;
	size_t bytes; /* that were echoed */
};

static void await_cancel(void *context, struct rpc_request *request)
{
	require(poll(&(struct pollfd){ request->cancel_fd, POLLIN }, 1, -1) == 1);
	rpc_reply(request, NULL);
}

static void ask(void *context, struct rpc_request *request)
{
	struct json_object *result = NULL;
	uint64_t id;

	rpc_ask(request->server, "question", NULL, request->cancel_fd, &id, &result);
	json_object_put(result);
	rpc_reply(request, NULL);
}

/* Whatever its bytes, a string comes back the same through an exact one, and through base64. */
static void check_round_trips(const char *text)
{
	auto_json struct json_object *exact = rpc_exact_string(text);
	auto_free char *encoded = base64_from(text, strlen(text));
	auto_json struct json_object *parsed = NULL;
	auto_buffer struct buffer decoded = { 0 };
	auto_buffer struct buffer line = { 0 };

	json_printable(&line, exact);
	rpc_restore_bytes(&line);
	require(!json_parse(line.data, line.size, 1, &parsed, NULL));
	require(!strcmp(json_object_get_string(parsed), text));
	require(base64_add(&decoded, encoded) && !strcmp(decoded.data, text));
	base64_add(&decoded, text);
}

static void take_request(void *context, struct rpc_request *request)
{
	struct session *session = context;
	auto_buffer struct buffer bytes = rpc_take_bytes(session->server);
	const char *text = field_text(request->params, "text") ?: "";

	session->requests++;
	if (!strcmp(request->method, "wait") || !strcmp(request->method, "ask")) {
		rpc_spawn(request, *request->method == 'w' ? await_cancel : ask);
		return;
	}
	require(bytes.size <= RPC_BYTES_MAX);
	session->bytes += bytes.size;
	require(!rpc_notify_bytes(session->server, "echo", NULL, bytes.data, bytes.size));
	check_round_trips(text);
	rpc_reply(request, rpc_exact_string(text));
}

static void take_notification(void *context, const char *method, struct json_object *params)
{
	struct session *session = context;

	rpc_cancel(session->server, json_object_object_get(params, "call"));
}

static size_t count_replies(struct json_object *json)
{
	size_t count = 0;

	if (!json_object_is_type(json, json_type_array)) {
		require(field_text(json, "jsonrpc"));
		return json_object_object_get(json, "id") && !field_text(json, "method") &&
		       json_object_get_int(json_object_object_get(
			       json_object_object_get(json, "error"), "code")) !=
			       RPC_INVALID_REQUEST;
	}
	for (size_t i = 0; i < json_object_array_length(json); i++)
		count += count_replies(json_object_array_get_idx(json, i));
	return count;
}

/* The output is whole lines of JSON and counted bytes, with one reply for each request. */
static void check_output(const struct session *session, const struct buffer *output)
{
	size_t replies = 0, bytes = 0;

	for (size_t at = 0; at < output->size;) {
		const char *line = output->data + at, *end = memchr(line, '\n', output->size - at);
		size_t raw = *line == '#' ? strtoul(line + 1, NULL, 10) : 0;
		auto_json struct json_object *json = NULL;

		require(end);
		require(raw ||
			!json_parse(line, end - line, JSON_TOKENER_DEFAULT_DEPTH, &json, NULL));
		replies += raw ? 0 : count_replies(json);
		bytes += raw;
		at += end + 1 - line + raw;
	}
	require(replies == session->requests && bytes == session->bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_close int input_fd = memfd_from(data, size);
	auto_close int output_fd = memfd_create("output", MFD_CLOEXEC);
	auto_buffer struct buffer output = { 0 };
	struct session session = { 0 };
	const struct rpc_opts opts = { input_fd,
				       output_fd,
				       -1,
				       take_request,
				       take_notification,
				       &session,
				       .calls_max = 4,
				       .ends_with_input = true,
				       .carries_bytes = true };

	require(input_fd >= 0 && output_fd >= 0 && !rpc_server_new(&opts, &session.server, NULL));
	rpc_server_run(session.server);
	rpc_server_free(session.server);
	require(!lseek(output_fd, 0, SEEK_SET) && !file_read_fd(output_fd, OUTPUT_MAX, &output));
	check_output(&session, &output);
	return 0;
}
