// SPDX-License-Identifier: MIT
/* Calls from inside a sandbox, to the tools that its host offers. */
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/jsonc.h"
#include "lib/listing.h"
#include "lib/options.h"
#include "lib/tools/tools.h"
#include "protocol/tools.h"
#include "protocol/wire.h"

static int connect_to_host(struct sbx_error *err)
{
	struct sockaddr_un address = { AF_UNIX };
	const char *path = getenv(TOOLS_VARIABLE);
	auto_close int fd = -1;

	if (!path || !*path) {
		int ret = error_set(err, SBX_ERR_POLICY_DENIED, "this command has no tools");

		error_hint(err, "they are for commands in a sandbox whose policy has a \"tools\" "
				"section");
		return ret;
	}
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return error_system(err, errno, "cannot reach the host's tools at %s", path);
	return take_fd(&fd);
}

static int exchange(struct json_object *request, struct message *reply, struct sbx_error *err)
{
	auto_close int fd = connect_to_host(err);
	auto_buffer struct buffer line = { 0 };
	ssize_t sent = 0;

	if (fd < 0)
		return fd;
	json_printable(&line, request);
	buffer_add_text(&line, "\n");
	if (line.failed)
		return error_memory(err);
	/* The host stops reading a request that it refuses, and says why. */
	for (size_t done = 0; sent >= 0 && done < line.size; done += sent)
		sent = wire_write(fd, line.data + done, line.size - done, NULL, 0, 0);
	buffer_resize(&line, 0);
	file_read_fd(fd, 2UL * SBX_TOOL_MESSAGE_MAX, &line);
	if (!line.size || tools_parse(line.data, line.size, &reply->json, NULL))
		return error_set(err, SBX_ERR_UNAVAILABLE, "the host did not answer");
	reply->kind = field_text(reply->json, "kind") ?: "";
	return message_expect(reply, "result", err);
}

static int add_arguments(struct json_object *request, const char *text, struct sbx_error *err)
{
	struct json_object *arguments = NULL;
	int ret = tools_parse(text, strlen(text), &arguments, err);

	if (ret) {
		error_prefix(err, "the arguments");
		return ret;
	}
	field_set(request, "arguments", arguments);
	if (!field_get(request, "arguments", json_type_object))
		return error_set(err, SBX_ERR_INVALID, "the arguments must be a JSON object");
	return 0;
}

int sbx_tools_call_host(const struct sbx_tool_call *given, char **json, struct sbx_error *err)
{
	auto_json struct json_object *request = json_object_new_object();
	auto_message struct message reply = { 0 };
	struct sbx_tool_call call = { 0 };
	int ret = options_copy(&call, sizeof(call), given, err);

	if (!ret && call.arguments)
		ret = add_arguments(request, call.arguments, err);
	if (ret)
		return ret;
	field_set_text(request, "server", call.server);
	field_set_text(request, "tool", call.tool);
	field_set_text(request, "resource", call.resource);
	return exchange(request, &reply, err)
		       ?: listing_give(jsonc_get(reply.json, "result"), json, err);
}
