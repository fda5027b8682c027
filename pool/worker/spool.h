/* SPDX-License-Identifier: MIT */
/* The end of what was written to a pipe. A zeroed spool is safe to pass to spool_done(). */
#ifndef SBX_WORKER_SPOOL_H
#define SBX_WORKER_SPOOL_H

#include <event2/event.h>
#include <stdint.h>

#include "base/buffer.h"

#define SPOOL_KEPT (1U << 20)

struct spool {
	struct event *event; /* until the pipe's end */
	struct buffer kept;
	uint64_t total;
};

/* Returns the pipe's other end, which the caller closes, or -errno. */
int spool_init(struct spool *spool, struct event_base *loop);
/* Returns a memfd with what is kept from OFFSET on, or -errno. */
int spool_read(struct spool *spool, uint64_t offset);
void spool_done(struct spool *spool);

#endif
