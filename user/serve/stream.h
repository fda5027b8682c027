/* SPDX-License-Identifier: MIT */
/*
 * A call's input and its events. Each side says what it has taken, and the other sends only so much
 * ahead of that, so one slow stream holds up no other.
 */
#ifndef SBX_SERVE_STREAM_H
#define SBX_SERVE_STREAM_H

#include <poll.h>

#include "serve/call.h"

/* How much input a client may send ahead of the "taken" for it. */
#define STREAM_INPUT_WINDOW RPC_BYTES_MAX
/* An event counts as this much besides its data, so that small ones cannot pile up. */
#define STREAM_EVENT_COST 256

/* For the reading thread. PARAMS may have "data" and "more". They may take the content of BYTES. */
void stream_add_input(struct call *call, struct json_object *params, struct buffer *bytes);
void stream_on_input(struct peer *peer, struct json_object *params, struct buffer *bytes);
void stream_on_taken(struct peer *peer, struct json_object *params);

/*
 * Waits until one of FDS is ready, input has come or the client has taken events. FDS must have
 * room for two more. Fails with -ECANCELED once the call is cancelled.
 */
int stream_poll(struct call *call, struct pollfd *fds, size_t count, int timeout_ms);

/* Whether any has come, or may yet. */
bool stream_has_input(struct call *call);
/* Replaces PIECE with the input that has come, and says whether that is all. */
int stream_take_input(struct call *call, struct buffer *piece, bool *ended);
int stream_take_all_input(struct call *call, size_t limit, struct buffer *all);

bool stream_may_send(struct call *call);
/* Sends DATA in events of that KIND as the client has room, or for NULL one event without. */
int stream_send(struct call *call, const char *kind, const void *data, size_t size);
/* Sends each record of FEED, which it frees, after the event "started". */
int stream_send_feed(struct call *call, struct sbx_feed *feed);
/* An sbx_note_fn for a call. */
void stream_send_note(void *call, const char *text);

#endif
