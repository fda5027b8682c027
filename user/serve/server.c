// SPDX-License-Identifier: MIT
/* What runs on the reading thread: the greeting, notifications, and the choice of a method. */
#include "serve/server.h"

#include <string.h>

#include "base/system.h"
#include "serve/params.h"
#include "serve/stream.h"

#define PROTOCOL 1

static const struct method *const tables[] = { command_methods, file_methods,	   sandbox_methods,
					       job_methods,	workspace_methods, policy_methods,
					       host_methods };

static void hello(struct peer *peer, struct rpc_request *request)
{
	const struct call call = { .params = request->params };
	struct json_object *result;
	struct sbx_error err;

	if (params_check("hello", "raw:b window:n silence_ms:i", request->params, &err))
		return rpc_refuse(request, RPC_INVALID_PARAMS, err.message, NULL);
	peer->raw = param_bit(&call, "raw", true);
	peer->window = param_number(&call, "window");
	rpc_limit_silence(peer->rpc, (int)param_number(&call, "silence_ms"));
	result = json_object_new_object();
	field_set_number(result, "protocol", PROTOCOL);
	field_set_text(result, "version", sbx_version());
	field_set_number(result, "window", STREAM_INPUT_WINDOW);
	rpc_reply(request, result);
}

static void take_request(void *context, struct rpc_request *request)
{
	struct peer *peer = context;
	auto_buffer struct buffer bytes = rpc_take_bytes(peer->rpc);
	char message[128];

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct method *method = tables[i]; method->name; method++)
			if (!strcmp(method->name, request->method))
				return call_start(peer, method, request, &bytes);
	if (!strcmp(request->method, "hello"))
		return hello(peer, request);
	if (!strcmp(request->method, "ping"))
		return rpc_reply(request, NULL);
	snprintf(message, sizeof(message), "sbxctl %s has no method \"%.64s\"", sbx_version(),
		 request->method);
	rpc_refuse(request, RPC_NO_METHOD, message, NULL);
}

static void take_notification(void *context, const char *method, struct json_object *params)
{
	struct peer *peer = context;
	auto_buffer struct buffer bytes = rpc_take_bytes(peer->rpc);

	if (!strcmp(method, "input"))
		stream_on_input(peer, params, &bytes);
	else if (!strcmp(method, "taken"))
		stream_on_taken(peer, params);
	else if (!strcmp(method, "cancel"))
		rpc_cancel(peer->rpc, json_object_object_get(params, "call"));
}

int serve_run(const struct sbx_connect_opts *agent, int input_fd, int output_fd, int stop_fd,
	      struct sbx_error *err)
{
	struct peer peer = { .agent = *agent,
			     .connecting = PTHREAD_MUTEX_INITIALIZER,
			     .lock = PTHREAD_MUTEX_INITIALIZER,
			     .handle_put = PTHREAD_COND_INITIALIZER };
	const struct rpc_opts opts = {
		input_fd, output_fd, stop_fd, take_request, take_notification, &peer,
		/* Calls that are only sending their replies have threads too. */
		.calls_max = 2 * PEER_CALLS_MAX, .ends_with_input = true, .carries_bytes = true
	};
	int ret = rpc_server_new(&opts, &peer.rpc, err);

	if (ret)
		return ret;
	/* A command takes up to eight descriptors. */
	fd_raise_limit();
	rpc_server_run(peer.rpc);
	peer_done(&peer);
	rpc_server_free(peer.rpc);
	return 0;
}
