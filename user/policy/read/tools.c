// SPDX-License-Identifier: MIT
#include "policy/read/tools.h"

#include <string.h>

#include "base/field.h"
#include "base/units.h"

#define RESOLVED_MAX (128U << 10)
#define CALLS_MAX 1000000000

static const uint64_t default_caps[TOOLS_CAPS] = {
	[TOOLS_CALLS] = 1000,
	[TOOLS_REQUEST] = 1U << 20,
	[TOOLS_REPLY] = 8U << 20,
	[TOOLS_TIMEOUT_MS] = 300000,
};

static int read_cap(enum tools_cap cap, struct json_object *value, uint64_t *out,
		    struct sbx_error *err)
{
	int ret;

	if (cap == TOOLS_TIMEOUT_MS)
		return units_parse_duration(json_object_get_string(value), out, err);
	if (cap == TOOLS_CALLS) {
		*out = json_object_get_uint64(value);
		if (*out < 1 || *out > CALLS_MAX)
			return error_set(err, SBX_ERR_INVALID, "expected a number from 1 to %d",
					 CALLS_MAX);
		return 0;
	}
	ret = units_parse_size(json_object_get_string(value), out, err);
	if (!ret && *out > SBX_TOOL_MESSAGE_MAX)
		return error_set(err, SBX_ERR_INVALID, "expected at most %uM",
				 SBX_TOOL_MESSAGE_MAX >> 20);
	return ret;
}

static int check_calls(struct json_object *value, struct sbx_error *err)
{
	return read_cap(TOOLS_CALLS, value, &(uint64_t){ 0 }, err);
}

static int check_size(struct json_object *value, struct sbx_error *err)
{
	return read_cap(TOOLS_REQUEST, value, &(uint64_t){ 0 }, err);
}

static int check_timeout(struct json_object *value, struct sbx_error *err)
{
	return read_cap(TOOLS_TIMEOUT_MS, value, &(uint64_t){ 0 }, err);
}

static int check_entry(struct json_object *value, struct sbx_error *err)
{
	const char *text = json_object_get_string(value);
	size_t server = strcspn(text, "/");

	if (server && server <= TOOLS_SERVER_NAME_MAX && strcmp(text + server, "/") != 0 &&
	    strlen(text + server) <= TOOLS_TARGET_MAX)
		return 0;
	return error_set(err, SBX_ERR_INVALID, "expected SERVER or SERVER/NAME, not \"%.64s\"",
			 text);
}

const struct jsonc_field tools_fields[] = {
	[TOOLS_CALLS] = { "max_calls", JSONC_INTEGER, .check = check_calls },
	[TOOLS_REQUEST] = { "max_request", JSONC_STRING | JSONC_NUMBER, .check = check_size },
	[TOOLS_REPLY] = { "max_reply", JSONC_STRING | JSONC_NUMBER, .check = check_size },
	[TOOLS_TIMEOUT_MS] = { "timeout", JSONC_STRING | JSONC_NUMBER, .check = check_timeout },
	{ "allow", JSONC_LIST, JSONC_STRING, .check = check_entry },
	{ "resources", JSONC_LIST, JSONC_STRING, .check = check_entry },
	{ "deny", JSONC_LIST, JSONC_STRING, .check = check_entry },
	{ 0 },
};

static bool add_all(struct json_object *list, struct json_object *more)
{
	for (size_t i = 0; list && i < jsonc_count(more); i++)
		if (json_object_array_add(list, json_object_get(jsonc_item(more, i))))
			return false;
	return list;
}

static bool gather(struct json_object *into, const struct layers *layers, const char *key)
{
	field_set(into, key, json_object_new_array());
	for (size_t i = 0; i < layers->count; i++)
		if (!add_all(jsonc_get(into, key), layer_get(&layers->items[i], "tools", key)))
			return false;
	return true;
}

static int replace_text(char **tools, struct json_object *json, struct sbx_error *err)
{
	const char *text = json_text(json);
	char *copy;

	if (text && strlen(text) > RESOLVED_MAX)
		return error_set(err, SBX_ERR_LIMIT, "the policy's tools section is over %u KiB",
				 RESOLVED_MAX >> 10);
	copy = text ? strdup(text) : NULL;
	if (!copy)
		return error_memory(err);
	free(*tools);
	*tools = copy;
	return 0;
}

int tools_resolve(const struct layers *layers, char **tools, struct sbx_error *err)
{
	auto_json struct json_object *grant = NULL;
	auto_json struct json_object *json = NULL;

	if (!layers_get(layers, NULL, "tools", NULL))
		return 0;
	grant = json_object_new_object();
	json = json_object_new_object();
	field_set(json, "grants", json_object_new_array());
	if (!gather(grant, layers, "allow") || !gather(grant, layers, "resources") ||
	    !add_all(jsonc_get(json, "grants"), grant) || !gather(json, layers, "deny"))
		return error_memory(err);
	for (enum tools_cap cap = 0; cap < TOOLS_CAPS; cap++) {
		const char *key = tools_fields[cap].key;
		struct json_object *written = layers_get(layers, "tools", key, NULL);
		uint64_t value = default_caps[cap];
		int ret = written ? read_cap(cap, written, &value, err) : 0;

		if (ret)
			return ret;
		field_set_number(json, key, value);
	}
	return replace_text(tools, json, err);
}

int tools_narrow(char **tools, const char *other, struct sbx_error *err)
{
	auto_json struct json_object *outer = NULL;
	auto_json struct json_object *json = NULL;

	if (!*tools || !other) {
		free(take_ptr(tools));
		return 0;
	}
	json = json_tokener_parse(*tools);
	outer = json_tokener_parse(other);
	if (!outer || !add_all(jsonc_get(json, "grants"), jsonc_get(outer, "grants")) ||
	    !add_all(jsonc_get(json, "deny"), jsonc_get(outer, "deny")))
		return error_memory(err);
	for (enum tools_cap cap = 0; cap < TOOLS_CAPS; cap++)
		if (tools_cap(outer, cap) < tools_cap(json, cap))
			field_set_number(json, tools_fields[cap].key, tools_cap(outer, cap));
	return replace_text(tools, json, err);
}

uint64_t tools_cap(struct json_object *tools, enum tools_cap cap)
{
	return field_number(tools, tools_fields[cap].key) ?: default_caps[cap];
}
