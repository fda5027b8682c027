// SPDX-License-Identifier: MIT
#include "protocol/message.h"

#include <string.h>

#include "base/text.h"

void message_done(struct message *message)
{
	json_object_put(message->json);
	for (size_t i = 0; i < message->fd_count; i++)
		close_fd(&message->fds[i]);
	*message = (struct message){ 0 };
}

bool message_is(const struct message *message, const char *kind)
{
	return message->kind && !strcmp(message->kind, kind);
}

struct json_object *message_new(const char *kind)
{
	struct json_object *json = json_object_new_object();

	field_set_text(json, "kind", kind);
	return json;
}

struct json_object *message_reply(struct json_object *request, const char *kind)
{
	struct json_object *json = message_new(kind);
	struct json_object *id;

	if (json_object_object_get_ex(request, "id", &id))
		field_set(json, "id", json_object_get(id));
	return json;
}

struct json_object *message_error(struct json_object *request, const struct sbx_error *err)
{
	struct json_object *json = message_reply(request, "error");

	field_set_text(json, "code", error_code_name(err->code));
	field_set_text(json, "message", err->message);
	field_set_text(json, "hint", err->hint[0] ? err->hint : NULL);
	return json;
}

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

static const char *text_of(struct json_object *value)
{
	const char *text;

	if (!json_object_is_type(value, json_type_string))
		return NULL;
	text = json_object_get_string(value);
	return strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}

const char *field_text(struct json_object *object, const char *key)
{
	return text_of(field_get(object, key, json_type_string));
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
		texts[i] = text_of(json_object_array_get_idx(array, i));
		if (!texts[i])
			return NULL;
	}
	return take_ptr(&texts);
}

/* Returns what VALUE should have been, or NULL if it is that. */
static const char *type_mismatch(struct json_object *value, char type)
{
	switch (type) {
	case 's':
		return text_of(value) ? NULL : "a string without NUL";
	case 'n':
		return json_object_is_type(value, json_type_int) &&
				       json_object_get_int64(value) >= 0
			       ? NULL
			       : "a whole number";
	case 'b':
		return json_object_is_type(value, json_type_boolean) ? NULL : "true or false";
	default:
		return json_object_is_type(value, json_type_array) ? NULL : "an array";
	}
}

int message_check(const struct message *message, const char *shape, struct sbx_error *err)
{
	for (const char *colon; (colon = strchr(shape, ':')); shape += strspn(shape, "! ")) {
		struct json_object *value = NULL;
		const char *expected = NULL;
		char key[32] = "";

		memcpy(key, shape, colon - shape);
		shape = colon + 2;
		if (json_object_object_get_ex(message->json, key, &value) || *shape == '!')
			expected = type_mismatch(value, colon[1]);
		if (expected)
			return error_set(err, SBX_ERR_PROTOCOL, "\"%s\" in \"%s\" must be %s", key,
					 message->kind, expected);
	}
	return 0;
}

int message_expect(const struct message *message, const char *kind, struct sbx_error *err)
{
	int ret;

	if (message_is(message, kind))
		return 0;
	if (!message_is(message, "error"))
		return error_set(err, SBX_ERR_PROTOCOL, "expected \"%s\" but got \"%s\"", kind,
				 message->kind);
	ret = error_set(err, error_code_parse(field_text(message->json, "code")), "%s",
			field_text(message->json, "message") ?: "no reason given");
	error_hint(err, "%s", field_text(message->json, "hint") ?: "");
	return ret;
}
