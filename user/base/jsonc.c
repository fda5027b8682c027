// SPDX-License-Identifier: MIT
#include "base/jsonc.h"

#include <ctype.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/spelling.h"
#include "base/text.h"

#define NUMBER_SIZE_MAX 40

/* Follows the structure and the schema together, and leaves decoding scalars to json-c. */
struct reader {
	const char *at;
	const char *end;
	unsigned int line; /* after a failure, the line to blame */
	unsigned int depth;
	struct buffer keys; /* the dotted path to the value being read */
	struct json_tokener *tokener;
	struct sbx_error *err;
};

#define refuse(reader, ...) error_set((reader)->err, SBX_ERR_INVALID, __VA_ARGS__)

unsigned int jsonc_line(struct json_object *value)
{
	return (uintptr_t)json_object_get_userdata(value);
}

struct json_object *jsonc_get(struct json_object *object, const char *key)
{
	struct json_object *value = NULL;

	json_object_object_get_ex(object, key, &value);
	return value;
}

size_t jsonc_count(struct json_object *list)
{
	return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : !!list;
}

struct json_object *jsonc_item(struct json_object *list, size_t index)
{
	if (!json_object_is_type(list, json_type_array))
		return list;
	return json_object_array_get_idx(list, index);
}

static bool looking_at(const struct reader *reader, const char *text)
{
	size_t size = strlen(text);

	return (size_t)(reader->end - reader->at) >= size && !memcmp(reader->at, text, size);
}

static bool take(struct reader *reader, const char *text)
{
	if (!looking_at(reader, text))
		return false;
	reader->at += strlen(text);
	return true;
}

static int skip_space(struct reader *reader)
{
	while (reader->at < reader->end) {
		const char *next = reader->at + 1;

		if (take(reader, "//")) {
			for (next = reader->at;
			     next < reader->end && *next != '\n' && *next != '\r';)
				next++;
		} else if (take(reader, "/*")) {
			next = memmem(reader->at, reader->end - reader->at, "*/", 2);
			if (!next)
				return refuse(reader, "this comment never ends");
			next += 2;
		} else if (!*reader->at || !strchr(" \t\r\n", *reader->at)) {
			break;
		}
		for (; reader->at < next; reader->at++)
			reader->line += *reader->at == '\n';
	}
	return 0;
}

static int unexpected(struct reader *reader, const char *expected)
{
	size_t size = utf8_char_size(reader->at, reader->end - reader->at);

	if (reader->at == reader->end)
		return refuse(reader, "expected %s, but the file ends", expected);
	if (*reader->at == '\'')
		return refuse(reader, "expected %s; strings take double quotes", expected);
	if (!size || (unsigned char)*reader->at < ' ')
		return refuse(reader, "expected %s, not the byte 0x%02x", expected,
			      (unsigned char)*reader->at);
	return refuse(reader, "expected %s, not '%.*s'", expected, (int)size, reader->at);
}

/* Takes \uXXXX and returns its value, or returns -1. */
static long take_code_unit(struct reader *reader)
{
	char digits[5] = { 0 };

	if (!take(reader, "\\u") || reader->end - reader->at < 4)
		return -1;
	memcpy(digits, reader->at, 4);
	reader->at += 4;
	return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

static int check_escape(struct reader *reader)
{
	long unit;

	if (reader->end - reader->at > 1 && reader->at[1] && strchr("\"\\/bfnrt", reader->at[1])) {
		reader->at += 2;
		return 0;
	}
	unit = take_code_unit(reader);
	if (unit < 0)
		return refuse(reader, "invalid escape in a string; a backslash is written \\\\");
	if (!unit)
		return refuse(reader, "a string may not hold \\u0000");
	if (unit >= 0xd800 && unit <= 0xdfff &&
	    (unit >= 0xdc00 || (take_code_unit(reader) & ~0x3ffL) != 0xdc00))
		return refuse(reader, "a string holds half of a surrogate pair");
	return 0;
}

static int decode(struct reader *reader, const char *token, size_t size, struct json_object **out)
{
	json_tokener_reset(reader->tokener);
	*out = json_tokener_parse_ex(reader->tokener, token, (int)size);
	return *out ? 0 : error_memory(reader->err);
}

static void skip_plain(struct reader *reader)
{
	const char *at = reader->at;

	while (at < reader->end && *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
		at++;
	reader->at = at;
}

static int read_string(struct reader *reader, struct json_object **out)
{
	const char *start = reader->at++;

	for (skip_plain(reader); !take(reader, "\""); skip_plain(reader)) {
		size_t size = utf8_char_size(reader->at, reader->end - reader->at);
		int ret;

		if (reader->at == reader->end || *reader->at == '\n' || *reader->at == '\r')
			return refuse(reader, "a string lacks its closing quote");
		if (!size)
			return refuse(reader,
				      "a string is not valid UTF-8; save the file as UTF-8");
		if ((unsigned char)*reader->at < ' ')
			return refuse(reader, "a string holds a control character");
		if (*reader->at != '\\') {
			reader->at += size;
			continue;
		}
		ret = check_escape(reader);
		if (ret)
			return ret;
	}
	if (memchr(start, '\\', reader->at - start))
		return decode(reader, start, reader->at - start, out);
	*out = json_object_new_string_len(start + 1, (int)(reader->at - start - 2));
	return *out ? 0 : error_memory(reader->err);
}

static size_t take_digits(struct reader *reader)
{
	size_t count = 0;

	for (; reader->at < reader->end && isdigit((unsigned char)*reader->at); reader->at++)
		count++;
	return count;
}

static int read_number(struct reader *reader, struct json_object **out)
{
	char token[NUMBER_SIZE_MAX + 1] = { 0 };
	const char *start = reader->at;
	bool zero, valid;
	size_t digits;
	int ret;

	take(reader, "-");
	zero = looking_at(reader, "0");
	digits = take_digits(reader);
	valid = zero ? digits == 1 : digits > 0;
	if (take(reader, ".") && !take_digits(reader))
		valid = false;
	if (take(reader, "e") || take(reader, "E")) {
		if (!take(reader, "+"))
			take(reader, "-");
		valid = take_digits(reader) && valid;
	}
	if (!valid)
		return refuse(reader, "this is not a valid number");
	/* json-c would saturate a longer integer. */
	if (digits > 18 || reader->at - start > NUMBER_SIZE_MAX)
		return refuse(reader, "this number has too many digits");
	memcpy(token, start, reader->at - start);
	ret = decode(reader, token, strlen(token) + 1, out);
	if (!ret && !isfinite(json_object_get_double(*out)))
		return refuse(reader, "this number is too large");
	return ret;
}

static void describe(struct buffer *out, unsigned int types)
{
	static const struct {
		unsigned int types;
		const char *name;
	} names[] = {
		{ JSONC_BOOLEAN, "a boolean" },
		{ JSONC_STRING, "a string" },
		{ JSONC_NUMBER, "a number" },
		{ JSONC_INTEGER, "a whole number" },
		{ JSONC_NUMBER & ~JSONC_INTEGER, "a fraction" },
		{ JSONC_LIST, "a list" },
		{ JSONC_OBJECT, "an object" },
		{ 1U << json_type_null, "null" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if ((types & names[i].types) != names[i].types)
			continue;
		types &= ~names[i].types;
		buffer_printf(out, "%s%s", names[i].name, types ? " or " : "");
	}
}

static int wrong_type(struct reader *reader, unsigned int types, struct json_object *value)
{
	auto_buffer struct buffer text = { 0 };

	describe(&text, types);
	buffer_add_text(&text, ", not ");
	describe(&text, 1U << json_object_get_type(value));
	return text.failed ? error_memory(reader->err) : refuse(reader, "expected %s", text.data);
}

/* Reads a scalar, or the bracket that opens an empty list or object. The caller puts *OUT. */
static int read_token(struct reader *reader, struct json_object **out)
{
	if (looking_at(reader, "\""))
		return read_string(reader, out);
	if (looking_at(reader, "-") ||
	    (reader->at < reader->end && isdigit((unsigned char)*reader->at)))
		return read_number(reader, out);
	if (take(reader, "null"))
		return 0;
	if (take(reader, "{"))
		*out = json_object_new_object();
	else if (take(reader, "["))
		*out = json_object_new_array();
	else if (take(reader, "true"))
		*out = json_object_new_boolean(true);
	else if (take(reader, "false"))
		*out = json_object_new_boolean(false);
	else
		return unexpected(reader, "a value");
	return *out ? 0 : error_memory(reader->err);
}

static int read_value(struct reader *reader, const struct jsonc_field *field, unsigned int types,
		      struct json_object **out);

static int find_field(struct reader *reader, const struct jsonc_field *fields, const char *key,
		      const struct jsonc_field **out)
{
	struct spelling spelling = { key };
	const struct jsonc_field *field;

	for (field = fields; field->key; field++) {
		*out = field;
		if (!strcmp(field->key, key) || !strcmp(field->key, "*"))
			return 0;
	}
	for (field = fields; field->key; field++)
		spelling_offer(&spelling, field->key);
	return refuse(reader, "unknown key; did you mean \"%s\"?", spelling.nearest);
}

static int read_member(struct reader *reader, const struct jsonc_field *fields,
		       struct json_object *object)
{
	auto_json struct json_object *name = NULL;
	const struct jsonc_field *field = fields;
	struct json_object *value = NULL;
	size_t outer = reader->keys.size;
	const char *key;
	int ret;

	if (!looking_at(reader, "\""))
		return unexpected(reader, "a key in quotes");
	ret = read_string(reader, &name);
	if (ret)
		return ret;
	key = json_object_get_string(name);
	buffer_printf(&reader->keys, "%s%.128s", outer ? "." : "", key);
	if (jsonc_get(object, key))
		return refuse(reader, "duplicate key; it is also on line %u",
			      jsonc_line(jsonc_get(object, key)));
	if (json_object_object_get_ex(object, key, NULL))
		return refuse(reader, "duplicate key");
	ret = find_field(reader, fields, key, &field) ?: skip_space(reader);
	if (ret)
		return ret;
	if (!take(reader, ":"))
		return unexpected(reader, "':'");
	ret = read_value(reader, field, field->types, &value);
	if (ret)
		return ret;
	if (json_object_object_add(object, key, value)) {
		json_object_put(value);
		return error_memory(reader->err);
	}
	buffer_resize(&reader->keys, outer);
	return 0;
}

static int read_item(struct reader *reader, const struct jsonc_field *field,
		     struct json_object *list)
{
	struct json_object *value = NULL;
	int ret = read_value(reader, field, field->item_types, &value);

	if (!ret && json_object_array_add(list, value)) {
		json_object_put(value);
		return error_memory(reader->err);
	}
	return ret;
}

static int read_contents(struct reader *reader, const struct jsonc_field *field,
			 struct json_object *into)
{
	bool list = json_object_is_type(into, json_type_array);
	const char *closer = list ? "]" : "}";
	int ret;

	if (++reader->depth > JSONC_DEPTH_MAX)
		return refuse(reader, "values are nested more than %d deep", JSONC_DEPTH_MAX);
	for (ret = skip_space(reader); !ret && !take(reader, closer); ret = skip_space(reader)) {
		ret = list ? read_item(reader, field, into)
			   : read_member(reader, field->fields, into);
		ret = ret ?: skip_space(reader);
		if (ret)
			return ret;
		if (!take(reader, ",") && !looking_at(reader, closer))
			return unexpected(reader, list ? "',' or ']'" : "',' or '}'");
	}
	reader->depth--;
	return ret;
}

static int read_value(struct reader *reader, const struct jsonc_field *field, unsigned int types,
		      struct json_object **out)
{
	auto_json struct json_object *value = NULL;
	int ret = skip_space(reader) ?: read_token(reader, &value);
	uintptr_t line = reader->line;
	unsigned int type = 1U << json_object_get_type(value);

	if (ret)
		return ret;
	if (!(type & types))
		return wrong_type(reader, types, value);
	/* The pointer only carries the number, and null has no object to hold it. */
	if (value)
		json_object_set_serializer(value, NULL, (void *)line, NULL);
	ret = type & (JSONC_LIST | JSONC_OBJECT) ? read_contents(reader, field, value) : 0;
	if (ret)
		return ret;
	ret = field->check && type != JSONC_LIST ? field->check(value, reader->err) : 0;
	if (ret) {
		reader->line = line;
		return ret;
	}
	*out = take_ptr(&value);
	return 0;
}

static int read_document(struct reader *reader, const struct jsonc_field *fields,
			 struct json_object **out)
{
	const struct jsonc_field top = { .fields = fields };
	auto_json struct json_object *root = NULL;
	int ret;

	if (looking_at(reader, "\xff\xfe") || looking_at(reader, "\xfe\xff") ||
	    (reader->end - reader->at > 1 && !reader->at[0] != !reader->at[1]))
		return refuse(reader, "this file looks like UTF-16; save it as UTF-8");
	take(reader, "\xef\xbb\xbf");
	ret = read_value(reader, &top, JSONC_OBJECT, &root) ?: skip_space(reader);
	if (ret)
		return ret;
	if (reader->at != reader->end)
		return unexpected(reader, "the end of the file");
	*out = take_ptr(&root);
	return 0;
}

int jsonc_parse(const char *file, const char *text, size_t size, const struct jsonc_field *fields,
		struct json_object **out, struct sbx_error *err)
{
	struct reader reader = { .at = size ? text : "", .line = 1, .err = err };
	int ret;

	reader.end = reader.at + size;
	reader.tokener = json_tokener_new();
	if (!reader.tokener)
		return error_memory(err);
	ret = read_document(&reader, fields, out);
	if (ret && reader.keys.size)
		error_prefix(err, "%s", reader.keys.data);
	if (ret)
		error_prefix(err, "%s:%u", file, reader.line);
	json_tokener_free(reader.tokener);
	buffer_done(&reader.keys);
	return ret;
}
