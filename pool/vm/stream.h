/* SPDX-License-Identifier: MIT */
/*
 * Descriptors cannot cross into a guest. A stream joins one on each side instead, over the port,
 * and a slow reader holds up only its own stream.
 */
#ifndef SBX_POOL_VM_STREAM_H
#define SBX_POOL_VM_STREAM_H

#include "pool/vm/port.h"

#define STREAM_READS (1U << 0)	/* from its descriptor, for the peer */
#define STREAM_WRITES (1U << 1) /* to it */
/* Others use the same open file, so it may block. The process must handle SIGALRM. */
#define STREAM_SHARED (1U << 2)
#define STREAM_TERMINAL (1U << 3) /* the peer's end is a hang-up */
#define STREAM_COPIED (1U << 4)	  /* a connection that closing this descriptor would not end */
#define STREAM_MASTER (1U << 5)	  /* a terminal whose modes the peer is told */
/* What its command writes to it arrives after the output that the command wrote before. */
#define STREAM_FOLLOWS (1U << 6)

struct stream {
	struct port *port;
	uint64_t id;
	uint64_t command; /* whose descriptor it is, or 0 */
	int fd;		  /* owned; -1 while it is being connected */
	unsigned int flags;
	size_t credit;	       /* how much more the peer takes */
	size_t written;	       /* since the last credit was sent */
	size_t last_bytes;     /* to pass on, once `finishing` */
	struct buffer pending; /* to write */
	bool ended, reset;     /* by the peer */
	bool finishing;
	uint64_t modes; /* as the peer knows them */
	bool discards;	/* it has no peer, and is only read so that a writer can go on */
	struct stream *prev, *next;
};

/* Takes FD. Without room for another stream, it resets the peer's and returns NULL. */
struct stream *stream_open(struct port *port, uint64_t id, int fd, unsigned int flags);
struct stream *stream_find(struct port *port, uint64_t id);
/* Serves the frames that are about streams. */
int stream_receive(struct port *port, const struct vm_frame *frame, const void *payload);
/* Ends it on both sides. */
void stream_reset(struct stream *stream);
/* Passes on what can be read at this moment, and discards what comes later. */
void stream_finish(struct stream *stream);
/* For a stream whose peer is gone. Output is discarded, and a connection is reset. */
void stream_abandon(struct stream *stream);
/* Frees the streams that are over, and adds the others. */
void stream_watch_all(struct port *port, struct watches *watches);

#endif
