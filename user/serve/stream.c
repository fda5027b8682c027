// SPDX-License-Identifier: MIT
#include "serve/stream.h"

#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "rpc/base64.h"

#define EVENT_DATA_MAX (1U << 20)

DEFINE_CLEANUP(struct sbx_feed *, sbx_feed_free)

/* Returns what is wrong with it, or NULL. */
static const char *add_input(struct call *call, struct json_object *params, struct buffer *bytes)
{
	const char *encoded = field_text(params, "data");

	if (call->input_ended)
		return "input came after its end";
	if (json_object_object_get(params, "data") && (!encoded || !base64_add(bytes, encoded)))
		return "\"data\" must be base64";
	if (bytes->failed || bytes->size > STREAM_INPUT_WINDOW - call->inbox.size)
		return "more than 4 MiB of input came before it was taken";
	if (call->inbox.data) {
		buffer_add(&call->inbox, bytes->data, bytes->size);
	} else {
		call->inbox = *bytes;
		*bytes = (struct buffer){ 0 };
	}
	call->input_ended = !field_flag(params, "more");
	return call->inbox.failed ? "there is no memory for the input" : NULL;
}

void stream_add_input(struct call *call, struct json_object *params, struct buffer *bytes)
{
	call->input_fault = call->input_fault ?: add_input(call, params, bytes);
}

void stream_on_input(struct peer *peer, struct json_object *params, struct buffer *bytes)
{
	HOLD(&peer->lock);
	struct call *call = call_find(peer, json_object_object_get(params, "call"));

	if (!call)
		return;
	stream_add_input(call, params, bytes);
	eventfd_write(call->wake_fd, 1);
}

void stream_on_taken(struct peer *peer, struct json_object *params)
{
	HOLD(&peer->lock);
	struct call *call = call_find(peer, json_object_object_get(params, "call"));

	if (!call)
		return;
	call->untaken -= MIN(call->untaken, field_number(params, "size"));
	eventfd_write(call->wake_fd, 1);
}

int stream_poll(struct call *call, struct pollfd *fds, size_t count, int timeout_ms)
{
	eventfd_t wakes;

	fds[count] = (struct pollfd){ call->cancel_fd, POLLIN };
	fds[count + 1] = (struct pollfd){ call->wake_fd, POLLIN };
	if (TEMP_FAILURE_RETRY(poll(fds, count + 2, timeout_ms)) < 0)
		return error_system(&call->err, errno, "cannot wait");
	if (fds[count + 1].revents)
		eventfd_read(call->wake_fd, &wakes);
	return fds[count].revents ? error_system(&call->err, ECANCELED, "the call has ended") : 0;
}

static struct json_object *about(const struct call *call, uint64_t size)
{
	struct json_object *params = json_object_new_object();

	field_set(params, "call", json_object_get(call->id));
	field_set_number(params, "size", size);
	return params;
}

bool stream_has_input(struct call *call)
{
	HOLD(&call->peer->lock);

	return call->inbox.size || !call->input_ended || call->input_fault;
}

static int empty_inbox(struct call *call, struct buffer *piece, bool *ended)
{
	HOLD(&call->peer->lock);

	if (call->input_fault)
		return error_set(&call->err, SBX_ERR_INVALID, "%s", call->input_fault);
	buffer_done(piece);
	*piece = call->inbox;
	call->inbox = (struct buffer){ 0 };
	*ended = call->input_ended;
	return 0;
}

int stream_take_input(struct call *call, struct buffer *piece, bool *ended)
{
	int ret = empty_inbox(call, piece, ended);

	if (!ret && piece->size && !*ended)
		rpc_notify(call->peer->rpc, "taken", about(call, piece->size));
	return ret;
}

int stream_take_all_input(struct call *call, size_t limit, struct buffer *all)
{
	for (;;) {
		auto_buffer struct buffer piece = { 0 };
		struct pollfd fds[2];
		bool ended = false;
		int ret = stream_take_input(call, &piece, &ended);

		if (ret)
			return ret;
		if (piece.size > limit - all->size)
			return error_set(&call->err, SBX_ERR_LIMIT, "%s takes %zu MiB of input",
					 call->method->name, limit >> 20);
		buffer_add(all, piece.data, piece.size);
		if (all->failed)
			return error_memory(&call->err);
		ret = ended ? 0 : stream_poll(call, fds, 0, -1);
		if (ret || ended)
			return ret;
	}
}

bool stream_may_send(struct call *call)
{
	HOLD(&call->peer->lock);

	return !call->peer->window || call->untaken < call->peer->window;
}

/* Waits for room, and starts an event with SIZE bytes of data. */
static int begin_event(struct call *call, const char *kind, size_t size,
		       struct json_object **params)
{
	struct pollfd fds[2];
	int ret = 0;

	while (!ret && !stream_may_send(call))
		ret = stream_poll(call, fds, 0, -1);
	if (ret)
		return ret;
	pthread_mutex_lock(&call->peer->lock);
	call->untaken += size + STREAM_EVENT_COST;
	pthread_mutex_unlock(&call->peer->lock);
	*params = about(call, size + STREAM_EVENT_COST);
	field_set_text(*params, "kind", kind);
	return 0;
}

/* Takes PARAMS. */
static int end_event(struct call *call, struct json_object *params, const void *data, size_t size)
{
	int ret = rpc_notify_bytes(call->peer->rpc, "event", params, data, size);

	return ret ? error_system(&call->err, ret, "cannot write to the client") : 0;
}

static int send_piece(struct call *call, const char *kind, const void *data, size_t size)
{
	auto_json struct json_object *params = NULL;
	auto_free char *encoded = NULL;
	int ret = begin_event(call, kind, size, &params);

	if (ret || call->peer->raw || !size)
		return ret ?: end_event(call, take_ptr(&params), data, size);
	encoded = base64_from(data, size);
	field_set_text(params, "data", encoded);
	if (!field_text(params, "data"))
		return error_memory(&call->err);
	return end_event(call, take_ptr(&params), NULL, 0);
}

int stream_send(struct call *call, const char *kind, const void *data, size_t size)
{
	int ret = data ? 0 : send_piece(call, kind, NULL, 0);

	for (size_t done = 0; !ret && data && done < size; done += EVENT_DATA_MAX)
		ret = send_piece(call, kind, (const char *)data + done,
				 MIN(size - done, EVENT_DATA_MAX));
	return ret;
}

static int send_record(struct call *call, const char *json)
{
	struct json_object *params = NULL;
	int ret = begin_event(call, "record", strlen(json), &params);

	if (ret)
		return ret;
	field_set(params, "record", rpc_verbatim(strdup(json)));
	return end_event(call, params, NULL, 0);
}

int stream_send_feed(struct call *call, struct sbx_feed *given)
{
	auto_cleanup(sbx_feed_free_ptr) struct sbx_feed *feed = given;
	struct pollfd fds[3] = { { sbx_feed_fd(feed), POLLIN } };
	int ret = stream_send(call, "started", NULL, 0);
	const char *json = NULL;

	while (!ret && !(ret = sbx_feed_next(feed, 0, &json, &call->err))) {
		ret = json ? send_record(call, json) : 0;
		ret = ret ?: stream_poll(call, fds, 1, json ? 0 : -1);
	}
	return ret < 0 ? ret : 0;
}

void stream_send_note(void *call, const char *text)
{
	stream_send(call, "note", text, strlen(text));
}
