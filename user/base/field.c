// SPDX-License-Identifier: MIT
#include "base/field.h"

#include <string.h>

#include "base/text.h"

void field_set(struct json_object *object, const char *key, struct json_object *value)
{
	if (!object || json_object_object_add_ex(object, key, value, JSON_C_OBJECT_KEY_IS_CONSTANT))
		json_object_put(value);
}

void field_set_text(struct json_object *object, const char *key, const char *text)
{
	if (text)
		field_set(object, key, json_object_new_string(text));
}

void field_set_escaped(struct json_object *object, const char *key, const char *text)
{
	auto_buffer struct buffer escaped = { 0 };

	text_escape(&escaped, text, strlen(text));
	field_set_text(object, key, escaped.data);
}

void field_set_number(struct json_object *object, const char *key, uint64_t number)
{
	field_set(object, key, json_object_new_uint64(number));
}

void field_set_flag(struct json_object *object, const char *key, bool flag)
{
	field_set(object, key, json_object_new_boolean(flag));
}

void field_set_texts(struct json_object *object, const char *key, const char *const *texts)
{
	struct json_object *array = json_object_new_array();

	for (; array && texts && *texts; texts++)
		json_object_array_add(array, json_object_new_string(*texts));
	field_set(object, key, array);
}

void field_set_error(struct json_object *object, const struct sbx_error *err)
{
	field_set_text(object, "code", error_code_name(err->code));
	field_set_text(object, "message", err->message);
	field_set_text(object, "hint", err->hint[0] ? err->hint : NULL);
}

const char *json_text(struct json_object *object)
{
	return json_object_to_json_string_ext(object, JSON_C_TO_STRING_PLAIN |
							      JSON_C_TO_STRING_NOSLASHESCAPE);
}

void json_printable(struct buffer *out, struct json_object *object)
{
	const char *text = json_text(object);

	if (text)
		text_escape_json(out, text, strlen(text));
	else
		out->failed = true;
}

struct json_object *field_get(struct json_object *object, const char *key, enum json_type type)
{
	struct json_object *value;

	if (!json_object_object_get_ex(object, key, &value))
		return NULL;
	return json_object_is_type(value, type) ? value : NULL;
}

const char *json_string_of(struct json_object *value)
{
	const char *text;

	if (!json_object_is_type(value, json_type_string))
		return NULL;
	text = json_object_get_string(value);
	return strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}

bool json_whole_number(struct json_object *value, int64_t *number)
{
	if (json_object_is_type(value, json_type_double)) {
		double real = json_object_get_double(value);

		/* NaN fails the first test. */
		if (!(real >= -0x1p63 && real < 0x1p63) || real != (double)(int64_t)real)
			return false;
	} else if (!json_object_is_type(value, json_type_int)) {
		return false;
	}
	*number = json_object_get_int64(value);
	return true;
}

const char *field_text(struct json_object *object, const char *key)
{
	return json_string_of(field_get(object, key, json_type_string));
}

uint64_t field_number(struct json_object *object, const char *key)
{
	return json_object_get_uint64(field_get(object, key, json_type_int));
}

bool field_flag(struct json_object *object, const char *key)
{
	return json_object_get_boolean(field_get(object, key, json_type_boolean));
}

const char **field_texts(struct json_object *object, const char *key)
{
	struct json_object *array = field_get(object, key, json_type_array);
	size_t count = array ? json_object_array_length(array) : 0;
	auto_free const char **texts = array ? calloc(count + 1, sizeof(*texts)) : NULL;

	for (size_t i = 0; texts && i < count; i++) {
		texts[i] = json_string_of(json_object_array_get_idx(array, i));
		if (!texts[i])
			return NULL;
	}
	return take_ptr(&texts);
}

bool json_is_map_of_texts(struct json_object *object)
{
	if (!json_object_is_type(object, json_type_object))
		return false;
	json_object_object_foreach(object, key, unused) {
		(void)unused;
		if (!field_text(object, key))
			return false;
	}
	return true;
}

const char **field_pairs(struct json_object *parent, const char *key, const char *separator)
{
	struct json_object *object = field_get(parent, key, json_type_object);
	size_t count = object ? json_object_object_length(object) : 0;
	struct buffer all = { 0 };
	const char **list, *text;

	if (!buffer_reserve(&all, (count + 1) * sizeof(*list)))
		return NULL;
	buffer_resize(&all, (count + 1) * sizeof(*list));
	if (object) {
		json_object_object_foreach(object, name, value) {
			buffer_printf(&all, "%s%s", name, separator);
			buffer_add_string(&all, json_object_get_string(value));
		}
	}
	list = (const char **)buffer_take(&all);
	text = list ? (const char *)(list + count + 1) : NULL;
	for (size_t i = 0; list && i <= count; i++) {
		list[i] = i < count ? text : NULL;
		text += i < count ? strlen(text) + 1 : 0;
	}
	return list;
}
