// SPDX-License-Identifier: MIT
/* Requests that run on threads of their own. Only the reading thread touches their list. */
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "rpc/state.h"

struct rpc_call {
	struct rpc_request request;
	rpc_request_fn *body;
	pthread_t thread;
	atomic_bool ended;
	struct rpc_call *prev, *next;
};

static void *run(void *context)
{
	struct rpc_call *call = context;
	struct rpc_server *server = call->request.server;

	call->body(server->opts.context, &call->request);
	call->ended = true;
	eventfd_write(server->done_fd, 1);
	return NULL;
}

static void call_free(struct rpc_call *call)
{
	rpc_batch_put(call->request.server, call->request.batch);
	json_object_put(call->request.message);
	close_fd(&call->request.cancel_fd);
	free(call);
}

void rpc_reap(struct rpc_server *server)
{
	struct rpc_call *call, *next;

	DL_FOREACH_SAFE(server->calls, call, next) {
		if (!call->ended)
			continue;
		pthread_join(call->thread, NULL);
		DL_DELETE(server->calls, call);
		call_free(call);
	}
}

bool rpc_spawn(struct rpc_request *request, rpc_request_fn *body)
{
	struct rpc_server *server = request->server;
	struct rpc_call *call;
	unsigned int count;

	rpc_reap(server);
	DL_COUNT(server->calls, call, count);
	call = count < server->opts.calls_max ? malloc(sizeof(*call)) : NULL;
	if (!call) {
		rpc_refuse(request, RPC_INTERNAL, "too many calls are under way", NULL);
		return false;
	}
	*call = (struct rpc_call){ *request, body };
	call->request.cancel_fd = eventfd(0, EFD_CLOEXEC);
	/* json-c counts references without a lock, so this thread keeps none. */
	request->message = NULL;
	rpc_batch_get(request->batch);
	if (call->request.cancel_fd >= 0 && !pthread_create(&call->thread, NULL, run, call)) {
		DL_APPEND(server->calls, call);
		return true;
	}
	rpc_refuse(&call->request, RPC_INTERNAL, "the call cannot be started", NULL);
	call_free(call);
	return false;
}

bool rpc_is_id(struct json_object *value)
{
	int64_t number;

	return json_object_is_type(value, json_type_string) || json_whole_number(value, &number);
}

bool rpc_is_same_id(struct json_object *one, struct json_object *other)
{
	int64_t first, second;

	if (json_whole_number(one, &first) && json_whole_number(other, &second))
		return first == second;
	return json_object_equal(one, other);
}

void rpc_cancel(struct rpc_server *server, struct json_object *id)
{
	const struct rpc_call *call;

	DL_FOREACH(server->calls, call)
		if (rpc_is_same_id(call->request.id, id))
			eventfd_write(call->request.cancel_fd, 1);
}

void rpc_cancel_all(struct rpc_server *server)
{
	const struct rpc_call *call;

	DL_FOREACH(server->calls, call)
		eventfd_write(call->request.cancel_fd, 1);
}
