/* SPDX-License-Identifier: MIT */
/* A wire in an event loop. It never blocks, and stops reading from a peer that does not read. */
#ifndef SBX_PROTOCOL_CHANNEL_H
#define SBX_PROTOCOL_CHANNEL_H

#include <event2/event.h>

#include "protocol/wire.h"

struct channel;

/* Called only from the loop, never from a function here. Each may free the channel. */
struct channel_handlers {
	void (*message)(void *owner, struct message *message);
	/* The peer left or broke the protocol. The owner must free the channel. */
	void (*closed)(void *owner);
	/* All that was queued has been sent. Optional. */
	void (*drained)(void *owner);
};

/* Takes FD unless it fails, which gives NULL. */
struct channel *channel_new(struct event_base *loop, int fd,
			    const struct channel_handlers *handlers, void *owner);
void channel_free(struct channel *channel);
/* GUARD must outlive the channel. */
void channel_guard(struct channel *channel, struct wire_guard *guard);

/* Take JSON, but not FD. A failure ends in the `closed` handler. */
void channel_send(struct channel *channel, struct json_object *json);
void channel_send_fd(struct channel *channel, struct json_object *json, int fd);
void channel_send_fds(struct channel *channel, struct json_object *json, const int *fds,
		      size_t fd_count);
/* Answers REQUEST with VALUE, which it takes and which may be of any size, in a memfd. */
int channel_send_list(struct channel *channel, struct json_object *request,
		      struct json_object *value, struct sbx_error *err);
/* Runs the handlers, here and now, for what has arrived. Does nothing from within one of them. */
void channel_catch_up(struct channel *channel);
/* Frees it, after the messages that the peer has sent so far. Its later sends fail. */
void channel_finish(struct channel *channel);
/* Whether something waits for the peer to read. */
bool channel_is_busy(const struct channel *channel);

/* What a server does with each kind of request. */
struct request_kind {
	const char *kind;
	const char *shape; /* for message_check() */
	int (*serve)(void *owner, struct message *request, struct sbx_error *err);
};

/* Serves REQUEST by ROUTES, which end in an empty one, and answers any failure. */
void channel_route(struct channel *channel, const struct request_kind *routes,
		   struct message *request);

#endif
