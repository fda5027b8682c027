/* SPDX-License-Identifier: MIT */
/* One JSON object with a "kind", and the descriptors that travel with it. See docs/protocol.md. */
#ifndef SBX_PROTOCOL_MESSAGE_H
#define SBX_PROTOCOL_MESSAGE_H

#include "base/field.h"

#define PROTOCOL_VERSION 1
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

/*
 * Refuses a request with a field of the wrong type, which would otherwise read as absent. SHAPE
 * lists its fields, such as "path:s! mode:n": s string, n number, b boolean, a array, ! required.
 */
int message_check(const struct message *message, const char *shape, struct sbx_error *err);
/* Returns 0 if MESSAGE is of KIND. Otherwise sets ERR, from the message if it is an error. */
int message_expect(const struct message *message, const char *kind, struct sbx_error *err);

#endif
