// SPDX-License-Identifier: MIT
/* `call` and `resource`: from inside a sandbox, to the tools that its host offers. */
#include <string.h>

#include "base/file.h"
#include "cli/cli.h"

static int ask(struct cli *cli, const struct sbx_tool_call *call)
{
	auto_json struct json_object *result = NULL;
	auto_free char *json = NULL;
	int ret = sbx_tools_call_host(call, &json, cli->err);

	if (ret)
		return ret;
	puts(json);
	result = cli_parse(json);
	return field_flag(result, "isError");
}

static int read_arguments(struct buffer *text, struct sbx_error *err)
{
	int ret = file_read_fd(STDIN_FILENO, SBX_TOOL_MESSAGE_MAX, text);

	if (ret)
		return error_system(err, ret, "cannot read the arguments");
	if (text->size && strlen(text->data) < text->size)
		return error_set(err, SBX_ERR_INVALID, "the arguments: not JSON: a NUL at byte %zu",
				 strlen(text->data));
	return 0;
}

int cli_call(struct cli *cli)
{
	struct sbx_tool_call call = { sizeof(call), cli->operands[0], cli->operands[1] };
	auto_buffer struct buffer text = { 0 };
	int ret = 0;

	call.arguments = cli->operand_count > 2 ? cli->operands[2] : NULL;
	if (call.arguments && !strcmp(call.arguments, "-")) {
		ret = read_arguments(&text, cli->err);
		call.arguments = text.size ? text.data : "";
	}
	return ret ?: ask(cli, &call);
}

int cli_resource(struct cli *cli)
{
	const struct sbx_tool_call call = { sizeof(call), cli->operands[0],
					    .resource = cli->operands[1] };

	return ask(cli, &call);
}

int cli_load_tools(struct cli *cli)
{
	const char *file = cli->options[OPTION_TOOLS];

	if (!file)
		return 0;
	return sbx_tools_new(&cli->tools, cli->err) ?: sbx_tools_load(cli->tools, file, cli->err);
}
