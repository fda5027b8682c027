/* SPDX-License-Identifier: MIT */
/* Keeps the tail of what was written to a pipe. A zeroed ring is safe to pass to ring_done(). */
#ifndef SBX_POOL_WORKER_RING_H
#define SBX_POOL_WORKER_RING_H

#include <event2/event.h>
#include <stdint.h>

#include "base/buffer.h"

#define RING_KEPT (1U << 20)

struct ring {
	struct event *event; /* NULL after EOF */
	struct buffer kept;
	uint64_t total;
	void (*grown)(void *owner); /* called from the loop; may be NULL */
	void *owner;
};

/* Returns the pipe's write end, which the caller closes, or -errno. */
int ring_init(struct ring *ring, struct event_base *loop);
/* Returns a memfd with what is kept from OFFSET on, or -errno. */
int ring_read(struct ring *ring, uint64_t offset);
void ring_done(struct ring *ring);

#endif
