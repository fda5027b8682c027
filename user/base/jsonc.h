/* SPDX-License-Identifier: MIT */
/*
 * JSON that people write: comments, trailing commas, a byte-order mark and CRLF are accepted.
 * What json-c would let through is refused: duplicate keys, NaN, single quotes, \u0000, numbers out
 * of range and invalid UTF-8. Errors read "FILE:LINE: KEY: cause".
 */
#ifndef SBX_BASE_JSONC_H
#define SBX_BASE_JSONC_H

#include "base/error.h"
#include "base/json.h"

#define JSONC_DEPTH_MAX 16

enum jsonc_type {
	JSONC_BOOLEAN = 1U << json_type_boolean,
	JSONC_INTEGER = 1U << json_type_int,
	JSONC_NUMBER = 1U << json_type_int | 1U << json_type_double,
	JSONC_STRING = 1U << json_type_string,
	JSONC_LIST = 1U << json_type_array,
	JSONC_OBJECT = 1U << json_type_object,
};

/* A key that an object may have. A table ends with a null key, and "*" stands for every key. */
struct jsonc_field {
	const char *key;
	unsigned int types;
	unsigned int item_types;	  /* if it is a list */
	const struct jsonc_field *fields; /* if it, or an item, is an object */
	/* May be NULL. Gets the value, or each item of a list. The place is added to its error. */
	int (*check)(struct json_object *value, struct sbx_error *err);
};

/* Parses an object that has only FIELDS. FILE names the text in errors. The caller puts *OUT. */
int jsonc_parse(const char *file, const char *text, size_t size, const struct jsonc_field *fields,
		struct json_object **out, struct sbx_error *err);

/* The line on which a parsed value starts. */
unsigned int jsonc_line(struct json_object *value);
/* Returns NULL if OBJECT is NULL or lacks KEY. */
struct json_object *jsonc_get(struct json_object *object, const char *key);
/* A list's items. NULL counts as an empty list, and any other value as a list of itself. */
size_t jsonc_count(struct json_object *list);
struct json_object *jsonc_item(struct json_object *list, size_t index);

#endif
