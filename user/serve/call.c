// SPDX-License-Identifier: MIT
/* A call's life, from its request to its reply. stream.c has what flows in between. */
#include "serve/call.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "serve/params.h"
#include "serve/stream.h"

/* JSON-RPC leaves this code to servers. The error's data says more. */
#define CODE_FAILED (-32000)

struct call *call_find(struct peer *peer, struct json_object *id)
{
	struct call *call;

	DL_FOREACH(peer->calls, call)
		if (rpc_is_same_id(call->id, id))
			break;
	return call;
}

static void call_unlist(struct call *call)
{
	HOLD(&call->peer->lock);

	DL_DELETE(call->peer->calls, call);
}

static void call_free(struct call *call)
{
	json_object_put(call->id);
	close_fd(&call->wake_fd);
	buffer_done(&call->inbox);
	json_object_put(call->result);
	free(call->json);
	free(call->text);
	free(call);
}

bool call_was_cancelled(const struct call *call)
{
	return poll(&(struct pollfd){ call->cancel_fd, POLLIN }, 1, 0) > 0;
}

static void refuse(struct rpc_request *request, int code, const struct sbx_error *err,
		   const char *name)
{
	struct json_object *data = json_object_new_object();

	field_set_text(data, "code", name ?: sbx_code_name(err->code));
	field_set_text(data, "hint", err->hint);
	rpc_refuse(request, code, err->message, data);
}

static void reply(struct call *call, struct rpc_request *request, int ret)
{
	if (!ret && call->json)
		return rpc_reply(request, rpc_verbatim(take_ptr(&call->json)));
	if (!ret && call->text)
		return rpc_reply(request, rpc_exact_string(call->text));
	if (!ret)
		return rpc_reply(request, take_ptr(&call->result));
	if (call->was_closed)
		ret = error_set(&call->err, SBX_ERR_UNAVAILABLE, "the sandbox was closed");
	refuse(request, CODE_FAILED, &call->err, ret == -ECANCELED ? "cancelled" : NULL);
}

static int find_client(struct call *call)
{
	enum agent_need need = call->method->agent;
	const char *id = param_text(call, "id");

	call->client = id ? peer_client_of(call->peer, id) : NULL;
	if (call->client || need == AGENT_NONE)
		return 0;
	return peer_client(call->peer, need == AGENT_SHARED, &call->client, &call->err);
}

static void run(void *context, struct rpc_request *request)
{
	struct call *call = request->data;
	int ret = 0;

	call->cancel_fd = request->cancel_fd;
	if (param_is_given(call, "handle"))
		ret = handle_find(call->peer, param_number(call, "handle"), &call->handle,
				  &call->err);
	call->sandbox = call->handle ? call->handle->sandbox : NULL;
	ret = ret ?: find_client(call) ?: call->method->run(call);
	/* First, so that the client may use the ID again once it has the reply. */
	call_unlist(call);
	handle_put(call->peer, &call->handle);
	reply(call, request, ret);
	call_free(call);
}

static int call_list(struct call *call)
{
	HOLD(&call->peer->lock);
	const struct call *other;
	size_t count;

	DL_COUNT(call->peer->calls, other, count);
	if (count >= PEER_CALLS_MAX)
		return error_set(&call->err, SBX_ERR_LIMIT, "%d calls are under way already",
				 PEER_CALLS_MAX);
	if (call_find(call->peer, call->id))
		return error_set(&call->err, SBX_ERR_INVALID, "a call with that id is under way");
	DL_APPEND(call->peer->calls, call);
	return 0;
}

/* Returns 0 or JSON-RPC's code. */
static int admit(struct call *call, struct buffer *bytes)
{
	if (params_check(call->method->name, call->method->shape, call->params, &call->err))
		return RPC_INVALID_PARAMS;
	if ((bytes->size || bytes->failed) && !params_have(call->method->shape, "data")) {
		error_set(&call->err, SBX_ERR_INVALID, "%s takes no bytes", call->method->name);
		return RPC_INVALID_PARAMS;
	}
	stream_add_input(call, call->params, bytes);
	if (call->input_fault) {
		error_set(&call->err, SBX_ERR_INVALID, "%s", call->input_fault);
		return RPC_INVALID_PARAMS;
	}
	call->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (call->wake_fd < 0) {
		error_system(&call->err, errno, "cannot start the call");
		return CODE_FAILED;
	}
	return call_list(call) ? CODE_FAILED : 0;
}

void call_start(struct peer *peer, const struct method *method, struct rpc_request *request,
		struct buffer *bytes)
{
	struct call *call = malloc(sizeof(*call));
	int code;

	if (!call)
		return rpc_refuse(request, RPC_INTERNAL, "out of memory", NULL);
	*call = (struct call){
		peer, method, NULL, request->params, .cancel_fd = -1, .wake_fd = -1
	};
	/* Other threads compare it, also after a refusal has freed the request. */
	json_object_deep_copy(request->id, &call->id, NULL);
	request->data = call;
	code = admit(call, bytes);
	if (code)
		refuse(request, code, &call->err, NULL);
	else if (rpc_spawn(request, run))
		return;
	else
		call_unlist(call);
	call_free(call);
}
