/* SPDX-License-Identifier: MIT */
/* One socket of a session, with or without TLS. Nothing here blocks. */
#ifndef SBX_PROXY_TLS_SIDE_H
#define SBX_PROXY_TLS_SIDE_H

#include <event2/event.h>
#include <openssl/ssl.h>

#include "base/buffer.h"

/* A side reads no more once it holds this much. A whole head must fit. */
#define SIDE_INPUT_MAX (128U << 10)

struct side {
	int fd;
	SSL *ssl; /* or NULL */
	struct event *event;
	struct buffer input, output;
	bool connected; /* its handshake is over */
	bool ended;	/* nothing more will come */
	bool broken;	/* and that was no orderly end */
	bool deaf;	/* it takes nothing more */
};

/* These return whether anything has changed. Otherwise the side's event says when to try again. */
bool side_shake_hands(struct side *side);
bool side_read(struct side *side);
bool side_write(struct side *side);
/* Tells the peer that it has had everything. Unless the side is then deaf, its socket was full. */
void side_finish(struct side *side);
/* Frees the buffers that are empty, so that an idle connection holds none. */
void side_rest(struct side *side);
void side_done(struct side *side);

#endif
