/* SPDX-License-Identifier: MIT */
/* The fields of a JSON object. A field for which memory runs out is left out. */
#ifndef SBX_BASE_FIELD_H
#define SBX_BASE_FIELD_H

#include "base/buffer.h"
#include "base/json.h"

/* KEY must be a literal. Takes VALUE, where NULL is JSON's null. */
void field_set(struct json_object *object, const char *key, struct json_object *value);
/* Leaves the field out if TEXT is NULL. */
void field_set_text(struct json_object *object, const char *key, const char *text);
/* For a name that may not be printable UTF-8. */
void field_set_escaped(struct json_object *object, const char *key, const char *text);
void field_set_number(struct json_object *object, const char *key, uint64_t number);
void field_set_flag(struct json_object *object, const char *key, bool flag);
void field_set_texts(struct json_object *object, const char *key, const char *const *texts);
/* Sets "code", "message" and "hint". */
void field_set_error(struct json_object *object, const struct sbx_error *err);
/* Compact JSON, owned by OBJECT. */
const char *json_text(struct json_object *object);
/* Adds the same, but as valid UTF-8 and with terminal control characters escaped. */
void json_printable(struct buffer *out, struct json_object *object);

/* Reading. A field that is absent or of another type reads as NULL, 0 or false. */
struct json_object *field_get(struct json_object *object, const char *key, enum json_type type);
/* A string with a NUL in it counts as another type, and so does a negative number. */
const char *field_text(struct json_object *object, const char *key);
uint64_t field_number(struct json_object *object, const char *key);
bool field_flag(struct json_object *object, const char *key);
/* A null-terminated array, which the caller frees, of strings that OBJECT owns. */
const char **field_texts(struct json_object *object, const char *key);
/* For an object of strings: a null-terminated list of NAME SEPARATOR VALUE, which the caller frees.
 */
const char **field_pairs(struct json_object *parent, const char *key, const char *separator);
/* Whether OBJECT is one, and has only strings without a NUL. */
bool json_is_map_of_texts(struct json_object *object);
/* The text of VALUE, if it is a string without a NUL. */
const char *json_string_of(struct json_object *value);
/* Whether VALUE is an integer, which JSON may also write as 5.0 or 5e0. */
bool json_whole_number(struct json_object *value, int64_t *number);

#endif
