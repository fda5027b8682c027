// SPDX-License-Identifier: MIT
/* The methods of MCP. */
#include "mcp/server.h"

#include <string.h>

#include "mcp/revision.h"
#include "mcp/tool.h"
#include "mcp/work.h"

#define LIST_TTL_MS 3600000

static const char instructions[] =
	"These tools run commands and touch files inside a sandbox, under a policy that the user chose and that you cannot change. Without a `sandbox` argument they share a default sandbox, which starts in the project's folder and keeps its processes and /tmp between calls.";

struct server {
	struct rpc_server *rpc;
	struct works works;
};

static struct json_object *cacheable(struct json_object *result)
{
	field_set_number(result, "ttlMs", LIST_TTL_MS);
	field_set_text(result, "cacheScope", "private");
	return result;
}

static struct json_object *introduction(void)
{
	struct json_object *result = json_object_new_object();

	field_set(result, "capabilities", json_tokener_parse("{\"tools\":{}}"));
	field_set_text(result, "instructions", instructions);
	return result;
}

static void initialize(struct server *server, struct rpc_request *request)
{
	struct json_object *result = introduction();

	field_set_text(result, "protocolVersion", revision_choose(request));
	field_set(result, "serverInfo", revision_server_info());
	if (revision_handshake_has_forms(request))
		asker_set_way(&server->works.session->asker, ASK_BY_REQUEST);
	revision_reply(request, result);
}

static void discover(struct server *server, struct rpc_request *request)
{
	struct json_object *result = introduction();

	revision_set_supported(result, "supportedVersions");
	revision_reply(request, cacheable(result));
}

static void ping(struct server *server, struct rpc_request *request)
{
	revision_reply(request, json_object_new_object());
}

static void list_tools(struct server *server, struct rpc_request *request)
{
	struct json_object *result = json_object_new_object();

	field_set(result, "tools", tools_describe());
	revision_reply(request, cacheable(result));
}

static void run_call(void *context, struct rpc_request *request)
{
	struct server *server = context;

	works_serve(&server->works, request);
}

static void call_tool(struct server *server, struct rpc_request *request)
{
	if (revision_request_has_forms(request))
		asker_set_way(&server->works.session->asker, ASK_BY_RESULT);
	rpc_spawn(request, run_call);
}

static const struct method {
	const char *name;
	void (*serve)(struct server *server, struct rpc_request *request);
} methods[] = {
	{ "tools/call", call_tool },
	{ "tools/list", list_tools },
	{ "initialize", initialize },
	{ "server/discover", discover },
	{ "ping", ping },
};

static void take_request(void *server, struct rpc_request *request)
{
	if (!revision_check(request))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (!strcmp(request->method, methods[i].name))
			return methods[i].serve(server, request);
	rpc_refuse(request, RPC_NO_METHOD, "there is no such method", NULL);
}

static void take_notification(void *context, const char *method, struct json_object *params)
{
	struct server *server = context;

	if (!strcmp(method, "notifications/cancelled"))
		rpc_cancel(server->rpc, json_object_object_get(params, "requestId"));
}

int mcp_serve(struct session *session, int stop_fd, struct sbx_error *err)
{
	struct server server = { .works = { session, PTHREAD_MUTEX_INITIALIZER } };
	const struct rpc_opts opts = { .input_fd = STDIN_FILENO,
				       .output_fd = STDOUT_FILENO,
				       .stop_fd = stop_fd,
				       .request = take_request,
				       .notification = take_notification,
				       .context = &server };
	int ret = rpc_server_new(&opts, &server.rpc, err);

	if (ret)
		return ret;
	asker_open(&session->asker, server.rpc);
	rpc_server_run(server.rpc);
	asker_close(&session->asker);
	works_done(&server.works);
	rpc_server_free(server.rpc);
	return 0;
}
