/* SPDX-License-Identifier: MIT */
/* One JSON object with a "kind", and the descriptors that travel with it. See docs/protocol.md. */
#ifndef SBX_PROTOCOL_MESSAGE_H
#define SBX_PROTOCOL_MESSAGE_H

#include "base/buffer.h"
#include "base/json.h"

#define PROTOCOL_VERSION 1
#define DEFAULT_SOCKET "/run/sbx/sbxd.sock"
#define MESSAGE_FDS_MAX 4

struct message {
	struct json_object *json;
	const char *kind;
	int fds[MESSAGE_FDS_MAX]; /* owned; take_fd() one to keep it */
	size_t fd_count;
};

void message_done(struct message *message);
#define auto_message auto_cleanup(message_done)
bool message_is(const struct message *message, const char *kind);

/* Building. Running out of memory gives NULL or a missing field, which the receiver refuses. */
struct json_object *message_new(const char *kind);
/* Repeats the "id" of REQUEST, which may be NULL. */
struct json_object *message_reply(struct json_object *request, const char *kind);
struct json_object *message_error(struct json_object *request, const struct sbx_error *err);
/* KEY must be a literal. Takes VALUE, where NULL is JSON's null. */
void field_set(struct json_object *object, const char *key, struct json_object *value);
/* Leaves the field out if TEXT is NULL. */
void field_set_text(struct json_object *object, const char *key, const char *text);
/* For a name that may not be printable UTF-8. */
void field_set_escaped(struct json_object *object, const char *key, const char *text);
void field_set_number(struct json_object *object, const char *key, uint64_t number);
void field_set_flag(struct json_object *object, const char *key, bool flag);
void field_set_texts(struct json_object *object, const char *key, const char *const *texts);
/* Compact JSON, owned by OBJECT. */
const char *json_text(struct json_object *object);
/* Adds the same, but valid UTF-8 and with nothing in it that could steer a terminal. */
void json_printable(struct buffer *out, struct json_object *object);

/* Reading. A field that is absent or of another type reads as NULL, 0 or false. */
struct json_object *field_get(struct json_object *object, const char *key, enum json_type type);
/* A string with a NUL in it counts as another type, and so does a negative number. */
const char *field_text(struct json_object *object, const char *key);
uint64_t field_number(struct json_object *object, const char *key);
bool field_flag(struct json_object *object, const char *key);
/* A null-terminated array, which the caller frees, of strings that OBJECT owns. */
const char **field_texts(struct json_object *object, const char *key);

/*
 * Refuses a request with a field of the wrong type, which would otherwise read as absent. SHAPE
 * lists its fields, such as "path:s! mode:n": s string, n number, b boolean, a array, ! required.
 */
int message_check(const struct message *message, const char *shape, struct sbx_error *err);
/* Returns 0 if MESSAGE is of KIND. Otherwise sets ERR, from the message if it is an error. */
int message_expect(const struct message *message, const char *kind, struct sbx_error *err);

#endif
