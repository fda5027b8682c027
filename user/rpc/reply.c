// SPDX-License-Identifier: MIT
/* Replies, alone or gathered into the one line that answers a batch. */
#include "rpc/state.h"

struct rpc_batch {
	unsigned int users;
	struct buffer replies;
};

struct rpc_batch *rpc_batch_new(void)
{
	return rpc_batch_get(calloc(1, sizeof(struct rpc_batch)));
}

struct rpc_batch *rpc_batch_get(struct rpc_batch *batch)
{
	if (batch)
		batch->users++;
	return batch;
}

void rpc_batch_put(struct rpc_server *server, struct rpc_batch *batch)
{
	if (!batch || --batch->users)
		return;
	/* A batch of notifications gets no line at all. */
	if (batch->replies.size) {
		buffer_add_text(&batch->replies, "]");
		rpc_write_line(server, &batch->replies, NULL, 0);
	}
	buffer_done(&batch->replies);
	free(batch);
}

struct json_object *rpc_message_new(void)
{
	struct json_object *message = json_object_new_object();

	field_set_text(message, "jsonrpc", "2.0");
	return message;
}

/* Takes VALUE. */
static void word_reply(struct buffer *out, const struct rpc_request *request, const char *key,
		       struct json_object *value)
{
	auto_json struct json_object *reply = rpc_message_new();

	field_set(reply, "id", json_object_get(request->id));
	field_set(reply, key, value);
	json_printable(out, reply);
}

static struct json_object *error_new(int code, const char *message)
{
	struct json_object *error = json_object_new_object();

	field_set(error, "code", json_object_new_int(code));
	field_set_text(error, "message", message);
	return error;
}

static void add_to_batch(const struct rpc_request *request, const struct buffer *text)
{
	HOLD(&request->server->writing);
	struct buffer *replies = &request->batch->replies;

	buffer_add_text(replies, replies->size ? "," : "[");
	if (text->failed || replies->size + text->size > RPC_LINE_MAX)
		word_reply(replies, request, "error",
			   error_new(RPC_INTERNAL, "the replies to a batch may take 64 MiB"));
	else
		buffer_add(replies, text->data, text->size);
}

static void send_reply(const struct rpc_request *request, const char *key,
		       struct json_object *value)
{
	auto_buffer struct buffer text = { 0 };

	word_reply(&text, request, key, value);
	if (request->batch)
		add_to_batch(request, &text);
	else
		rpc_write_line(request->server, &text, NULL, 0);
}

void rpc_reply(struct rpc_request *request, struct json_object *result)
{
	send_reply(request, "result", result);
}

void rpc_refuse(struct rpc_request *request, int code, const char *message,
		struct json_object *data)
{
	struct json_object *error = error_new(code, message);

	if (data)
		field_set(error, "data", data);
	send_reply(request, "error", error);
}
