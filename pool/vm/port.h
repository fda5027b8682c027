/* SPDX-License-Identifier: MIT */
/* One end of the serial port between the monitor and the guest's agent. It never blocks. */
#ifndef SBX_POOL_VM_PORT_H
#define SBX_POOL_VM_PORT_H

#include "pool/vm/protocol.h"
#include "pool/vm/watch.h"

struct port {
	int fd;
	size_t frame_max; /* of those that arrive */
	/* The payload is aligned. Returns -errno if the peer has broken the protocol. */
	int (*receive)(struct port *port, const struct vm_frame *frame, const void *payload);
	/* Stops reading while the peer does not read. Both ends doing so would be a deadlock. */
	bool throttles;

	int error; /* once it is set, the port is of no more use */
	bool holding;
	struct buffer input, output, held;
	size_t sent; /* of `output` */
	struct stream *streams;
	size_t stream_count;
};

/* Queues a frame whose payload is HEAD and then DATA. */
void port_send_with(struct port *port, enum vm_kind kind, uint64_t id, const void *head,
		    size_t head_size, const void *data, size_t size);
void port_send(struct port *port, enum vm_kind kind, uint64_t id, const void *data, size_t size);
/* From now on, all but replies is kept back, so that a snapshot finds nothing on its way. */
void port_hold(struct port *port);
void port_release(struct port *port);
/* Whether so much is queued that no more should be read for it. */
bool port_is_full(const struct port *port);
/* Sends what it can, and adds the port. Call it last in a round. */
void port_watch(struct port *port, struct watches *watches);
void port_done(struct port *port);

#endif
