// SPDX-License-Identifier: MIT
#include "lib/tools/tools.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <utlist.h>

#include "lib/options.h"
#include "lib/tools/broker.h"
#include "policy/read/tools.h"

int sbx_tools_new(struct sbx_tools **out, struct sbx_error *err)
{
	struct sbx_tools *tools = malloc(sizeof(*tools));

	if (!tools)
		return error_memory(err);
	*tools = (struct sbx_tools){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
	*out = tools;
	return 0;
}

void sbx_tools_free(struct sbx_tools *tools)
{
	struct tool_server *server, *next;

	if (!tools)
		return;
	tool_brokers_close(tools);
	LL_FOREACH(tools->servers, server)
		if (server->stop)
			server->stop(server->context);
	LL_FOREACH_SAFE(tools->servers, server, next) {
		if (server->release)
			server->release(server->context);
		free(server->name);
		free(server);
	}
	buffer_done(&tools->files);
	free(tools);
}

static struct tool_server *find_locked(const struct sbx_tools *tools, const char *name)
{
	struct tool_server *server = tools->servers;

	while (server && strcmp(server->name, name) != 0)
		server = server->next;
	return server;
}

const struct tool_server *tools_find(struct sbx_tools *tools, const char *name)
{
	const struct tool_server *server;

	if (!tools)
		return NULL;
	pthread_mutex_lock(&tools->lock);
	server = find_locked(tools, name);
	pthread_mutex_unlock(&tools->lock);
	return server;
}

int tools_add(struct sbx_tools *tools, const char *name, const struct tool_server *server,
	      struct sbx_error *err)
{
	auto_free struct tool_server *fresh = malloc(sizeof(*fresh));
	auto_free char *copy = strdup(name ?: "");
	bool taken;

	if (!fresh || !copy)
		return error_memory(err);
	if (!*copy || strlen(copy) > TOOLS_SERVER_NAME_MAX || strpbrk(copy, "/*"))
		return error_set(
			err, SBX_ERR_INVALID,
			"\"%.200s\" cannot name a server: use 1 to %d bytes, without / or *", copy,
			TOOLS_SERVER_NAME_MAX);
	*fresh = *server;
	pthread_mutex_lock(&tools->lock);
	taken = find_locked(tools, copy);
	if (!taken) {
		fresh->name = take_ptr(&copy);
		fresh->next = tools->servers;
		tools->servers = take_ptr(&fresh);
	}
	pthread_mutex_unlock(&tools->lock);
	return taken ? error_set(err, SBX_ERR_INVALID, "there is a server \"%s\" already", name)
		     : 0;
}

int sbx_tools_add(struct sbx_tools *tools, const char *server, sbx_tool_fn *serve, void *context,
		  struct sbx_error *err)
{
	if (!serve)
		return error_set(err, SBX_ERR_INVALID, "a server needs a function");
	return tools_add(tools, server, &(struct tool_server){ NULL, serve, context }, err);
}

void tools_list_files(struct sbx_tools *tools, struct buffer *files)
{
	if (!tools)
		return;
	pthread_mutex_lock(&tools->lock);
	if (tools->files.size)
		buffer_add(files, tools->files.data, tools->files.size);
	files->failed |= tools->files.failed;
	pthread_mutex_unlock(&tools->lock);
}

int tools_call(struct sbx_tools *tools, const struct sbx_tool_call *call,
	       struct json_object **result, struct sbx_error *err)
{
	const struct tool_server *server = tools_find(tools, call->server);
	struct sbx_error failure = { SBX_ERR_IO, "the tool failed" };
	auto_free char *text = NULL;
	int ret;

	if (!server)
		return error_set(err, SBX_ERR_NOT_FOUND, "the host offers no server \"%.200s\"",
				 call->server);
	if (server->serve(server->context, call, &text, &failure)) {
		bool known = failure.code > SBX_OK && failure.code <= SBX_ERR_UNENFORCEABLE;

		return error_set(err, known ? failure.code : SBX_ERR_IO, "%s: %.*s", server->name,
				 (int)sizeof(failure.message), failure.message);
	}
	ret = tools_parse(text ?: "null", strlen(text ?: "null"), result, err);
	if (ret)
		error_prefix(err, "%s: its result", server->name);
	return ret;
}

int sbx_tools_call(struct sbx_tools *tools, const struct sbx_tool_call *given, char **json,
		   struct sbx_error *err)
{
	auto_json struct json_object *result = NULL;
	auto_buffer struct buffer text = { 0 };
	struct sbx_tool_call call = { 0 };
	int ret = options_copy(&call, sizeof(call), given, err);

	if (ret)
		return ret;
	if (!call.server || (call.tool && call.resource))
		return error_set(err, SBX_ERR_INVALID,
				 "a call needs a `server`, and not both `tool` and `resource`");
	call.size = sizeof(call);
	call.arguments = call.tool ? call.arguments ?: "{}" : NULL;
	ret = tools_call(tools, &call, &result, err);
	if (ret)
		return ret;
	json_printable(&text, result);
	if (text.failed)
		return error_memory(err);
	*json = buffer_take(&text);
	return 0;
}

/* json-c reads NaN and Infinity even when it is strict, and would write them again. */
static bool is_standard(struct json_object *json)
{
	if (json_object_is_type(json, json_type_double))
		return isfinite(json_object_get_double(json));
	if (json_object_is_type(json, json_type_array))
		for (size_t i = 0; i < json_object_array_length(json); i++)
			if (!is_standard(json_object_array_get_idx(json, i)))
				return false;
	if (!json_object_is_type(json, json_type_object))
		return true;
	json_object_object_foreach(json, key, value) {
		(void)key;
		if (!is_standard(value))
			return false;
	}
	return true;
}

int tools_parse(const char *text, size_t size, struct json_object **out, struct sbx_error *err)
{
	auto_json struct json_object *json = NULL;
	int ret;

	if (size > 2UL * SBX_TOOL_MESSAGE_MAX)
		return error_set(err, SBX_ERR_LIMIT, "%zu bytes of JSON are too many", size);
	ret = json_parse(text, size, TOOLS_DEPTH_MAX, &json, err);
	if (ret)
		return ret;
	if (!is_standard(json))
		return error_set(err, SBX_ERR_INVALID, "not JSON: a number is not finite");
	*out = take_ptr(&json);
	return 0;
}

int tools_start_thread(pthread_t *thread, void *(*body)(void *), void *context)
{
	sigset_t all, before;
	pthread_t detached;
	int ret;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	ret = pthread_create(thread ?: &detached, NULL, body, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!ret && !thread)
		pthread_detach(detached);
	return -ret;
}
