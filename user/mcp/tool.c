// SPDX-License-Identifier: MIT
#include "mcp/tool.h"

#include <poll.h>
#include <string.h>

#include "base/jsonc.h"

static const struct tool *const tables[] = { sandbox_tools, command_tools, file_tools };
static const char *const type_names[] = { "string", "string", "integer", "boolean", "object" };
static const struct parameter sandbox_parameter = {
	"sandbox", PARAMETER_TEXT, false, "A sandbox's ID. Leave it out for the default sandbox."
};

const struct tool *tool_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct tool *tool = tables[i]; tool->name; tool++)
			if (!strcmp(tool->name, name))
				return tool;
	return NULL;
}

static void describe_parameter(struct json_object *properties, const struct parameter *parameter)
{
	struct json_object *schema = json_object_new_object();

	field_set_text(schema, "type", type_names[parameter->type]);
	field_set_text(schema, "description", parameter->description);
	if (parameter->type == PARAMETER_COUNT)
		field_set_number(schema, "minimum", 0);
	if (parameter->type == PARAMETER_TEXTS)
		field_set(schema, "additionalProperties",
			  json_tokener_parse("{\"type\":\"string\"}"));
	field_set(properties, parameter->name, schema);
}

static struct json_object *describe(const struct tool *tool)
{
	struct json_object *json = json_object_new_object(), *schema = json_object_new_object();
	struct json_object *properties = json_object_new_object(),
			   *hints = json_object_new_object();
	const char *required[TOOL_PARAMETERS_MAX + 1] = { NULL }, **next = required;

	for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
		describe_parameter(properties, parameter);
		if (parameter->required)
			*next++ = parameter->name;
	}
	if (!(tool->flags & TOOL_ALONE))
		describe_parameter(properties, &sandbox_parameter);
	field_set_text(schema, "type", "object");
	field_set(schema, "properties", properties);
	field_set_texts(schema, "required", required);
	field_set_flag(schema, "additionalProperties", false);
	field_set_flag(hints, "readOnlyHint", tool->flags & TOOL_READS);
	field_set_text(json, "name", tool->name);
	field_set_text(json, "description", tool->description);
	field_set(json, "inputSchema", schema);
	field_set(json, "annotations", hints);
	return json;
}

struct json_object *tools_describe(void)
{
	struct json_object *list = json_object_new_array();

	for (size_t i = 0; list && i < ARRAY_SIZE(tables); i++)
		for (const struct tool *tool = tables[i]; tool->name; tool++)
			json_object_array_add(list, describe(tool));
	return list;
}

static bool fits(const struct parameter *parameter, struct json_object *arguments,
		 struct json_object *value)
{
	int64_t number;

	switch (parameter->type) {
	case PARAMETER_TEXT:
		return field_text(arguments, parameter->name);
	case PARAMETER_BYTES:
		return json_object_is_type(value, json_type_string);
	case PARAMETER_COUNT:
		return json_whole_number(value, &number) && number >= 0;
	case PARAMETER_FLAG:
		return json_object_is_type(value, json_type_boolean);
	default:
		return json_is_map_of_texts(value);
	}
}

/* Models often send null for what they leave out. */
static int check(const struct tool *tool, struct json_object *arguments, struct sbx_error *err)
{
	const struct parameter *parameter;

	json_object_object_foreach(arguments, key, value) {
		for (parameter = tool->parameters;
		     parameter->name && strcmp(parameter->name, key) != 0;)
			parameter++;
		if (!(tool->flags & TOOL_ALONE) && !strcmp(key, sandbox_parameter.name))
			parameter = &sandbox_parameter;
		if (!parameter->name)
			return error_set(err, SBX_ERR_INVALID, "%s has no argument \"%.64s\"",
					 tool->name, key);
		if (value && !fits(parameter, arguments, value))
			return error_set(err, SBX_ERR_INVALID, "\"%s\" must be a valid %s", key,
					 type_names[parameter->type]);
	}
	for (parameter = tool->parameters; parameter->name; parameter++)
		if (parameter->required && !json_object_object_get(arguments, parameter->name))
			return error_set(err, SBX_ERR_INVALID, "%s needs \"%s\"", tool->name,
					 parameter->name);
	return 0;
}

static void explain_error(struct call *call)
{
	buffer_done(&call->text);
	buffer_printf(&call->text, "%s: %s", sbx_code_name(call->err.code), call->err.message);
	if (call->err.code == SBX_ERR_POLICY_DENIED)
		buffer_add_text(
			&call->text,
			"\nThe sandbox's policy refuses this, and will refuse it again. Work without it, or ask the user to change the policy.");
	else if (call->err.hint[0])
		buffer_printf(&call->text, "\nHint: %s", call->err.hint);
	call->failed = true;
}

/* Takes the call's images. */
static struct json_object *content_of(struct call *call)
{
	struct json_object *content = json_object_new_array(), *block;
	auto_json struct json_object *images = take_ptr(&call->images);
	auto_buffer struct buffer text = { 0 };

	if (!content)
		return NULL;
	show_text(&text, call->text.data ?: "", call->text.size, SHOWN_MAX);
	block = json_object_new_object();
	field_set_text(block, "type", "text");
	field_set(block, "text", json_object_new_string_len(text.data ?: "", (int)text.size));
	json_object_array_add(content, block);
	for (size_t i = 0; i < jsonc_count(images); i++)
		json_object_array_add(content, json_object_get(jsonc_item(images, i)));
	return content;
}

struct json_object *tool_call(const struct tool *tool, struct session *session,
			      struct json_object *arguments, int cancel_fd)
{
	struct json_object *result = json_object_new_object();
	struct call call = { session, arguments, cancel_fd };
	int ret = check(tool, arguments, &call.err);

	if (!ret && !(tool->flags & TOOL_ALONE))
		ret = session_find(session, field_text(arguments, "sandbox"), &call.box, &call.err);
	call.sandbox = call.box ? call.box->sandbox : NULL;
	ret = ret ?: tool->run(&call);
	if (ret || (call.text.failed && error_memory(&call.err)))
		explain_error(&call);
	if (call.box)
		session_put(session, call.box);
	field_set(result, "content", content_of(&call));
	buffer_done(&call.text);
	if (call.data)
		field_set(result, "structuredContent", call.data);
	field_set_flag(result, "isError", call.failed);
	return result;
}

int call_add_image(struct call *call, struct json_object *block)
{
	call->images = call->images ?: json_object_new_array();
	if (block && call->images && !json_object_array_add(call->images, block))
		return 0;
	json_object_put(block);
	return error_memory(&call->err);
}

bool call_is_cancelled(const struct call *call)
{
	return poll(&(struct pollfd){ call->cancel_fd, POLLIN }, 1, 0) > 0;
}

uint64_t call_count(const struct call *call, const char *key)
{
	int64_t number = 0;

	json_whole_number(json_object_object_get(call->arguments, key), &number);
	return number;
}
