// SPDX-License-Identifier: MIT
/* `call` and `resource`: from inside a sandbox, to the tools that its host offers. */
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/jsonc.h"
#include "cli/cli.h"
#include "lib/tools.h"
#include "policy/tools.h"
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
	file_read_fd(fd, 2UL * TOOLS_MESSAGE_MAX, &line);
	if (!line.size || tools_parse(line.data, line.size, &reply->json, NULL))
		return error_set(err, SBX_ERR_UNAVAILABLE, "the host did not answer");
	reply->kind = field_text(reply->json, "kind") ?: "";
	return message_expect(reply, "result", err);
}

/* Adds the server to REQUEST. */
static int ask(struct cli *cli, struct json_object *request)
{
	auto_message struct message reply = { 0 };
	int ret;

	field_set_text(request, "server", cli->operands[0]);
	ret = exchange(request, &reply, cli->err);
	if (ret)
		return ret;
	cli_print_json(jsonc_get(reply.json, "result"));
	return field_flag(jsonc_get(reply.json, "result"), "isError");
}

static int add_arguments(struct json_object *request, const char *operand, struct sbx_error *err)
{
	auto_buffer struct buffer text = { 0 };
	struct json_object *arguments = NULL;
	int ret = 0;

	if (strcmp(operand, "-") != 0)
		buffer_add_text(&text, operand);
	else if ((ret = file_read_fd(STDIN_FILENO, TOOLS_MESSAGE_MAX, &text)))
		return error_system(err, ret, "cannot read the arguments");
	ret = tools_parse(text.size ? text.data : "", text.size, &arguments, err);
	if (ret) {
		error_prefix(err, "the arguments");
		return ret;
	}
	field_set(request, "arguments", arguments);
	if (!field_get(request, "arguments", json_type_object))
		return error_set(err, SBX_ERR_INVALID, "the arguments must be a JSON object");
	return 0;
}

int cli_call(struct cli *cli)
{
	auto_json struct json_object *request = json_object_new_object();
	int ret = cli->operand_count > 2 ? add_arguments(request, cli->operands[2], cli->err) : 0;

	field_set_text(request, "tool", cli->operands[1]);
	return ret ?: ask(cli, request);
}

int cli_resource(struct cli *cli)
{
	auto_json struct json_object *request = json_object_new_object();

	field_set_text(request, "resource", cli->operands[1]);
	return ask(cli, request);
}

int cli_load_tools(struct cli *cli)
{
	const char *file = cli->options[OPTION_TOOLS];

	if (!file)
		return 0;
	return sbx_tools_new(&cli->tools, cli->err) ?: sbx_tools_load(cli->tools, file, cli->err);
}
