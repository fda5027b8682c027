// SPDX-License-Identifier: MIT
#include "author/compose.h"

#include <string.h>

#include "base/jsonc.h"
#include "base/text.h"

static struct json_object *put(struct json_object *object, const char *key,
			       struct json_object *value)
{
	if (object && value && !json_object_object_add(object, key, value))
		return value;
	json_object_put(value);
	return NULL;
}

static struct json_object *section_of(struct json_object *policy, const char *section)
{
	if (!section)
		return policy;
	return jsonc_get(policy, section) ?: put(policy, section, json_object_new_object());
}

bool compose_set(struct json_object *policy, const char *section, const char *key,
		 struct json_object *value)
{
	return put(section_of(policy, section), key, value);
}

bool compose_append(struct json_object *policy, const char *section, const char *key,
		    struct json_object *value)
{
	struct json_object *object = section_of(policy, section);
	struct json_object *list =
		jsonc_get(object, key) ?: put(object, key, json_object_new_array());
	auto_json struct json_object *owned = value;

	if (!value || !json_object_is_type(list, json_type_array))
		return false;
	for (size_t i = 0; i < jsonc_count(list); i++)
		if (json_object_equal(jsonc_item(list, i), value))
			return true;
	return !json_object_array_add(list, json_object_get(value));
}

int compose_text(struct json_object *policy, char **out, struct sbx_error *err)
{
	const char *text = json_object_to_json_string_ext(
		policy,
		JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE);
	auto_buffer struct buffer safe = { 0 };

	while (text && *text) {
		size_t size = strcspn(text, "\n");

		text_escape_json(&safe, text, size);
		buffer_add_text(&safe, "\n");
		text += size + !!text[size];
	}
	if (!text || safe.failed)
		return error_memory(err);
	*out = buffer_take(&safe);
	return 0;
}
