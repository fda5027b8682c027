// SPDX-License-Identifier: MIT
#include "lib/tools/mcp.h"

#include <string.h>

#include "base/jsonc.h"
#include "lib/tools/rpc.h"

#define PAGES_MAX 100

struct mcp_server {
	struct json_object *settings;
	pthread_mutex_t lock;
	struct rpc *rpc;
	struct buffer names; /* of its tools at the last listing, each with its NUL */
};

/* One that has ended is started again. */
static int connect_to(struct mcp_server *server, struct rpc **out, struct sbx_error *err)
{
	int ret = 0;

	if (!server->settings)
		return error_set(err, SBX_ERR_UNIMPLEMENTED,
				 "it has no \"command\", and only stdio servers are supported");
	pthread_mutex_lock(&server->lock);
	if (server->rpc && rpc_has_ended(server->rpc))
		rpc_put(take_ptr(&server->rpc));
	if (!server->rpc)
		ret = rpc_start(server->settings, &server->rpc, err);
	if (!ret)
		*out = rpc_get(server->rpc);
	pthread_mutex_unlock(&server->lock);
	return ret;
}

static int read_pages(struct rpc *rpc, int cancel_fd, struct json_object *all,
		      struct sbx_error *err)
{
	auto_json struct json_object *page = NULL;

	for (int count = 0; !count || field_text(page, "nextCursor"); count++) {
		struct json_object *params, *listed;
		int ret;

		if (count == PAGES_MAX)
			return error_set(err, SBX_ERR_LIMIT, "its list of tools has over %d pages",
					 PAGES_MAX);
		params = json_object_new_object();
		field_set_text(params, "cursor", field_text(page, "nextCursor"));
		json_object_put(take_ptr(&page));
		ret = rpc_call(rpc, "tools/list", params, cancel_fd, &page, err);
		if (ret)
			return ret;
		listed = field_get(page, "tools", json_type_array);
		for (size_t i = 0; i < jsonc_count(listed); i++)
			json_object_array_add(all, json_object_get(jsonc_item(listed, i)));
	}
	return 0;
}

static int list_tools(struct mcp_server *server, struct rpc *rpc, int cancel_fd,
		      struct json_object **result, struct sbx_error *err)
{
	auto_json struct json_object *all = json_object_new_array();
	int ret = all ? read_pages(rpc, cancel_fd, all, err) : error_memory(err);

	if (ret)
		return ret;
	pthread_mutex_lock(&server->lock);
	buffer_done(&server->names);
	for (size_t i = 0; i < jsonc_count(all); i++)
		buffer_add_string(&server->names, field_text(jsonc_item(all, i), "name") ?: "");
	pthread_mutex_unlock(&server->lock);
	*result = json_object_new_object();
	field_set(*result, "tools", take_ptr(&all));
	return 0;
}

static bool has_listed(struct mcp_server *server, const char *tool)
{
	const struct buffer *names = &server->names;
	bool found = false;

	pthread_mutex_lock(&server->lock);
	for (size_t at = 0; !found && at < names->size; at += strlen(names->data + at) + 1)
		found = !strcmp(names->data + at, tool);
	pthread_mutex_unlock(&server->lock);
	return found;
}

/* Servers differ in how they refuse an unknown tool, so their list decides, if they have one. */
static int check_tool(struct mcp_server *server, struct rpc *rpc, const char *tool, int cancel_fd,
		      struct sbx_error *err)
{
	auto_json struct json_object *listing = NULL;
	int ret = has_listed(server, tool) ? 0 : list_tools(server, rpc, cancel_fd, &listing, err);

	if (ret)
		return err->code == SBX_ERR_UNIMPLEMENTED ? 0 : ret;
	if (!has_listed(server, tool))
		return error_set(err, SBX_ERR_NOT_FOUND, "there is no tool \"%.200s\"", tool);
	return 0;
}

static int ask(struct mcp_server *server, const struct sbx_tool_call *call,
	       struct json_object **result, struct sbx_error *err)
{
	auto_json struct json_object *params = json_object_new_object();
	int cancel_fd = call->cancel_fd > 0 ? (int)call->cancel_fd : -1;
	struct json_object *arguments = NULL;
	auto_rpc struct rpc *rpc = NULL;
	int ret = connect_to(server, &rpc, err);

	if (ret)
		return ret;
	if (call->resource) {
		field_set_text(params, "uri", call->resource);
		ret = rpc_call(rpc, "resources/read", take_ptr(&params), cancel_fd, result, err);
		/* Newer servers call an unknown URI an invalid parameter. */
		if (ret && err->code == SBX_ERR_INVALID)
			err->code = SBX_ERR_NOT_FOUND;
		return ret;
	}
	if (!call->tool)
		return list_tools(server, rpc, cancel_fd, result, err);
	ret = check_tool(server, rpc, call->tool, cancel_fd, err);
	ret = ret ?: tools_parse(call->arguments, strlen(call->arguments), &arguments, err);
	if (ret)
		return ret;
	field_set_text(params, "name", call->tool);
	field_set(params, "arguments", arguments);
	return rpc_call(rpc, "tools/call", take_ptr(&params), cancel_fd, result, err);
}

static int serve(void *server, const struct sbx_tool_call *call, char **json, struct sbx_error *err)
{
	auto_json struct json_object *result = NULL;
	int ret = ask(server, call, &result, err);

	if (ret)
		return ret;
	*json = json_text(result) ? strdup(json_text(result)) : NULL;
	return *json ? 0 : error_memory(err);
}

static void stop(void *context)
{
	const struct mcp_server *server = context;

	if (server->rpc)
		rpc_stop(server->rpc);
}

static void release(void *context)
{
	struct mcp_server *server = context;

	rpc_put(server->rpc);
	json_object_put(server->settings);
	buffer_done(&server->names);
	free(server);
}

int tools_add_mcp(struct sbx_tools *tools, const char *name, struct json_object *settings,
		  struct sbx_error *err)
{
	struct mcp_server *server = malloc(sizeof(*server));
	int ret;

	if (!server)
		return error_memory(err);
	*server = (struct mcp_server){ json_object_get(settings), PTHREAD_MUTEX_INITIALIZER };
	ret = tools_add(tools, name, &(struct tool_server){ NULL, serve, server, stop, release },
			err);
	if (ret)
		release(server);
	return ret;
}
