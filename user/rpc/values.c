// SPDX-License-Identifier: MIT
/* Values that json-c would not carry as they are. */
#include <string.h>

#include "base/text.h"
#include "rpc/state.h"

#define ESCAPE_SIZE 6 /* \uXXXX */

struct json_object *rpc_verbatim(char *text)
{
	struct json_object *value = text ? json_object_new_object() : NULL;

	if (!value) {
		free(text);
		return NULL;
	}
	/* In JSON these can only be white space. */
	for (char *at = text; (at = strpbrk(at, "\n\r\t"));)
		*at = ' ';
	json_object_set_serializer(value, json_object_userdata_to_json_string, text,
				   json_object_free_userdata);
	return value;
}

struct json_object *rpc_exact_string(const char *text)
{
	auto_buffer struct buffer json = { 0 };

	buffer_add_text(&json, "\"");
	for (size_t left = strlen(text), size; left; text += size, left -= size) {
		unsigned int byte = (unsigned char)*text;

		size = utf8_char_size(text, left);
		if (!size || byte < ' ' || byte == '"' || byte == '\\')
			buffer_printf(&json, "\\u%04x", size ? byte : 0xdc00 | byte);
		else
			buffer_add(&json, text, size);
		size = size ?: 1;
	}
	buffer_add_text(&json, "\"");
	return rpc_verbatim(buffer_take(&json));
}

/* The code of the \uXXXX at TEXT, or 0. */
static unsigned int escape_at(const char *text)
{
	char digits[5] = "";

	if (strncmp(text, "\\u", 2) != 0 || strnlen(text, ESCAPE_SIZE) < ESCAPE_SIZE)
		return 0;
	memcpy(digits, text + 2, 4);
	return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtoul(digits, NULL, 16) : 0;
}

void rpc_restore_bytes(struct buffer *line)
{
	const char *from = line->data, *end = from + line->size;
	char *to = line->data;

	if (!strstr(from, "\\ud") && !strstr(from, "\\uD"))
		return;
	while (from < end) {
		unsigned int code = escape_at(from);
		size_t size = *from == '\\' && from + 1 < end ? 2 : 1;

		if (code >= 0xdc80 && code <= 0xdcff) {
			*to++ = (char)code;
			from += ESCAPE_SIZE;
			continue;
		}
		if ((code & 0xfc00) == 0xd800 && (escape_at(from + ESCAPE_SIZE) & 0xfc00) == 0xdc00)
			size = 2UL * ESCAPE_SIZE;
		memmove(to, from, size);
		to += size;
		from += size;
	}
	buffer_resize(line, to - line->data);
}
