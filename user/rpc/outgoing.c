// SPDX-License-Identifier: MIT
/* Notifications and requests from the server to the client. */
#include <poll.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "rpc/state.h"

struct rpc_waiter {
	uint64_t id;
	int wake_fd;
	struct json_object *reply;
	struct rpc_waiter *prev, *next;
};

/* Takes PARAMS. An ID of 0 makes a notification. */
static int send_message(struct rpc_server *server, uint64_t id, const char *method,
			struct json_object *params, const void *data, size_t size)
{
	auto_json struct json_object *message = rpc_message_new();
	auto_buffer struct buffer text = { 0 };

	if (id)
		field_set_number(message, "id", id);
	field_set_text(message, "method", method);
	if (params)
		field_set(message, "params", params);
	json_printable(&text, message);
	return rpc_write_line(server, &text, data, size);
}

int rpc_notify(struct rpc_server *server, const char *method, struct json_object *params)
{
	return send_message(server, 0, method, params, NULL, 0);
}

int rpc_notify_bytes(struct rpc_server *server, const char *method, struct json_object *params,
		     const void *data, size_t size)
{
	return send_message(server, 0, method, params, data, size);
}

static int add_waiter(struct rpc_server *server, struct rpc_waiter *waiter)
{
	HOLD(&server->asking);
	const struct rpc_waiter *other;
	unsigned int count;

	DL_COUNT(server->waiters, other, count);
	if (server->input_ended)
		return -EPIPE;
	if (count >= server->opts.calls_max)
		return -EBUSY;
	waiter->id = ++server->last_id;
	DL_APPEND(server->waiters, waiter);
	return 0;
}

/* The caller puts the reply, which is NULL if none came. */
static struct json_object *remove_waiter(struct rpc_server *server, struct rpc_waiter *waiter)
{
	HOLD(&server->asking);

	DL_DELETE(server->waiters, waiter);
	return waiter->reply;
}

int rpc_ask(struct rpc_server *server, const char *method, struct json_object *params,
	    int cancel_fd, uint64_t *id, struct json_object **result)
{
	auto_close int wake_fd = eventfd(0, EFD_CLOEXEC);
	struct pollfd fds[] = { { wake_fd, POLLIN }, { cancel_fd, POLLIN } };
	auto_json struct json_object *reply = NULL;
	struct rpc_waiter waiter = { 0, wake_fd };
	struct json_object *value;
	int ret = wake_fd < 0 ? -errno : add_waiter(server, &waiter);

	if (ret) {
		json_object_put(params);
		return ret;
	}
	*id = waiter.id;
	ret = send_message(server, waiter.id, method, params, NULL, 0);
	if (!ret && TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) < 0)
		ret = -errno;
	reply = remove_waiter(server, &waiter);
	if (ret)
		return ret;
	if (!reply)
		return fds[1].revents ? -ECANCELED : -EPIPE;
	if (json_object_object_get(reply, "error") ||
	    !json_object_object_get_ex(reply, "result", &value))
		return -EREMOTEIO;
	*result = json_object_get(value);
	return 0;
}

void rpc_take_reply(struct rpc_server *server, struct json_object **message)
{
	HOLD(&server->asking);
	struct rpc_waiter *waiter;
	int64_t id;

	if (!json_whole_number(json_object_object_get(*message, "id"), &id))
		return;
	DL_SEARCH_SCALAR(server->waiters, waiter, id, (uint64_t)id);
	if (!waiter || waiter->reply)
		return;
	waiter->reply = take_ptr(message);
	eventfd_write(waiter->wake_fd, 1);
}

void rpc_end_waits(struct rpc_server *server)
{
	HOLD(&server->asking);
	const struct rpc_waiter *waiter;

	server->input_ended = true;
	DL_FOREACH(server->waiters, waiter)
		eventfd_write(waiter->wake_fd, 1);
}
