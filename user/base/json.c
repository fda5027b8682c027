// SPDX-License-Identifier: MIT
#include "base/json.h"

#include <limits.h>
#include <stdbool.h>

#include "base/text.h"

DEFINE_CLEANUP(struct json_tokener *, json_tokener_free)

static bool has_too_many(const char *text, size_t size)
{
	bool in_string = false;
	size_t count = 0;

	if (size < JSON_VALUES_MAX / JSON_OBJECT_WEIGHT)
		return false;
	for (const char *at = text; at < text + size && count <= JSON_VALUES_MAX; at++) {
		if (*at == '"')
			in_string = !in_string;
		else if (in_string)
			at += *at == '\\';
		else if (*at == '\'')
			return true; /* json-c takes these for quotes even when it is strict */
		else
			count += *at == '{' ? JSON_OBJECT_WEIGHT : *at == '[' || *at == ',';
	}
	return count > JSON_VALUES_MAX;
}

static int parse(const char *text, size_t size, int depth, int flags, struct json_object **out,
		 struct sbx_error *err)
{
	auto_cleanup(json_tokener_free_ptr) struct json_tokener *tokener =
		json_tokener_new_ex(depth);
	auto_json struct json_object *json = NULL;
	enum json_tokener_error fault;

	if (!tokener)
		return error_memory(err);
	json_tokener_set_flags(tokener, flags);
	json = json_tokener_parse_ex(tokener, text, (int)size);
	/* json-c needs a terminator to know that a top-level number or word has ended. */
	if (json_tokener_get_error(tokener) == json_tokener_continue)
		json = json_tokener_parse_ex(tokener, "", 1);
	else if (!json_tokener_get_error(tokener) && json_tokener_get_parse_end(tokener) < size)
		return error_set(err, SBX_ERR_INVALID, "not JSON: a NUL at byte %zu",
				 json_tokener_get_parse_end(tokener));
	fault = json_tokener_get_error(tokener);
	if (fault)
		return error_set(err, SBX_ERR_INVALID, "not JSON: %s at byte %zu",
				 json_tokener_error_desc(fault),
				 json_tokener_get_parse_end(tokener));
	*out = take_ptr(&json);
	return 0;
}

/* When it is strict, json-c 0.18 refuses all bytes beyond ASCII. So it gets a copy without. */
static int check_syntax(const char *text, size_t size, int depth, struct sbx_error *err)
{
	auto_json struct json_object *json = NULL;
	auto_free char *copy = malloc(size);

	if (!copy)
		return error_memory(err);
	for (size_t i = 0; i < size; i++)
		copy[i] = (char)(text[i] & 0x80 ? '?' : text[i]);
	return parse(copy, size, depth, JSON_TOKENER_STRICT, &json, err);
}

int json_parse(const char *text, size_t size, int depth, struct json_object **out,
	       struct sbx_error *err)
{
	if (size >= INT_MAX || has_too_many(text, size))
		return error_set(err, SBX_ERR_LIMIT,
				 "JSON may have %d values, of which an object counts as %d",
				 JSON_VALUES_MAX, JSON_OBJECT_WEIGHT);
	if (text_is_ascii(text, size))
		return parse(text, size, depth, JSON_TOKENER_STRICT, out, err);
	return check_syntax(text, size, depth, err) ?: parse(text, size, depth, 0, out, err);
}
