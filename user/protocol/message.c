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

	field_set_error(json, err);
	return json;
}

/* Returns what VALUE should have been, or NULL if it is that. */
static const char *type_mismatch(struct json_object *value, char type)
{
	switch (type) {
	case 's':
		return json_string_of(value) ? NULL : "a string without NUL";
	case 'n':
		if (json_object_is_type(value, json_type_int) && json_object_get_int64(value) >= 0)
			return NULL;
		return "a whole number";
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
