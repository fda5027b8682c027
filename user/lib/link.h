/* SPDX-License-Identifier: MIT */
/*
 * The connections to one agent or one worker. Each request under way has a connection to itself, so
 * replies need no matching and no thread waits for another. Further connections are opened through
 * the first.
 */
#ifndef SBX_LIB_LINK_H
#define SBX_LIB_LINK_H

#include <pthread.h>

#include "protocol/wire.h"

struct connection {
	struct wire wire;
	struct link *link;
	pthread_mutex_t sending;
	bool spoiled; /* out of sync or not reusable: closed when it is put back */
	struct connection *next;
};

struct link {
	const char *peer; /* for messages */
	struct connection first;
	pthread_mutex_t lock;
	struct connection *idle;
	size_t idle_count;
	/* Reads what the peer says first, unless that was done. May be NULL. */
	int (*await)(struct link *link, struct sbx_error *err);
	/* Returns a new connection once the peer has ended, to its successor. May be NULL. */
	int (*redial)(struct link *link, struct sbx_error *err);
};

/* Takes FD. */
void link_init(struct link *link, int fd, const char *peer);
void link_done(struct link *link);

int link_take(struct link *link, struct connection **out, struct sbx_error *err);
/* A connection that can be closed without closing the link, for a request that may be abandoned. */
int link_open(struct link *link, struct connection **out, struct sbx_error *err);
void connection_put(struct connection *conn);
DEFINE_CLEANUP(struct connection *, connection_put)
#define auto_connection auto_cleanup(connection_put_ptr)

/* Takes JSON, but not the descriptors. Any thread may send on a connection. */
int connection_send(struct connection *conn, struct json_object *json, const int *fds,
		    size_t fd_count, struct sbx_error *err);
/* A timeout of 0 only polls, and leaves the connection usable. A negative one waits for ever. */
int connection_receive(struct connection *conn, int timeout_ms, struct message *message,
		       struct sbx_error *err);
/* Sends REQUEST, with FD unless that is -1, and waits for a reply of KIND. REPLY may be NULL. */
int connection_call(struct connection *conn, struct json_object *request, int fd, const char *kind,
		    struct message *reply, struct sbx_error *err);
int link_call(struct link *link, struct json_object *request, int fd, const char *kind,
	      struct message *reply, struct sbx_error *err);
/* For a reply with a memfd: returns its content as a string that the caller frees. */
int link_fetch(struct link *link, struct json_object *request, const char *kind, char **text,
	       struct sbx_error *err);
int message_bulk(const struct message *reply, struct buffer *out, struct sbx_error *err);

#endif
