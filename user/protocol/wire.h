/* SPDX-License-Identifier: MIT */
/* Frames on a unix stream socket: a 4-byte big-endian length, then a message. */
#ifndef SBX_PROTOCOL_WIRE_H
#define SBX_PROTOCOL_WIRE_H

#include "protocol/message.h"

#define FRAME_MAX (1U << 20)
#define FRAME_HEADER 4

/* Protects a process that serves several users from one of them. Their wires share it. */
struct wire_guard {
	/* Runs before each step that can close a peer's descriptor. False ends the connection. */
	bool (*may_read)(struct wire_guard *guard);
	/* Takes a received descriptor, and returns it, another in its place, or -1. */
	int (*screen)(struct wire_guard *guard, int fd);
	size_t room; /* for frames that are not yet whole */
};

struct wire {
	int fd;
	struct wire_guard *guard; /* may be NULL */
	size_t charged;		  /* taken from its room */
	struct buffer input;
	/* A read brings the descriptors of one frame at most, and may end the frame before it. */
	int fds[2 * MESSAGE_FDS_MAX];
	size_t fd_count;
};

/* Closes the socket too. */
void wire_done(struct wire *wire);
/* Whether FD is a unix stream socket, and so safe to use as a wire. */
bool wire_accepts(int fd);

/* Reads once, without blocking. Returns 0, -EAGAIN, -ECONNRESET at the end, or another error. */
int wire_fill(struct wire *wire);
/* Returns 1 with a message, 0 if no whole frame was read yet, or -EPROTO. */
int wire_take(struct wire *wire, struct message *message, struct sbx_error *err);
/* Waits for a message. A negative timeout waits for ever. */
int wire_receive(struct wire *wire, int timeout_ms, struct message *message, struct sbx_error *err);

/* Adds JSON as a frame that announces FD_COUNT descriptors. -EMSGSIZE if it is too large. */
int wire_encode(struct buffer *frame, struct json_object *json, size_t fd_count);
/* Returns how much was sent. The descriptors go with the first byte. */
ssize_t wire_write(int fd, const void *data, size_t size, const int *fds, size_t fd_count,
		   int flags);
/* Sends a message and blocks until it is out. Takes JSON, but not the descriptors. */
int wire_send(int fd, struct json_object *json, const int *fds, size_t fd_count,
	      struct sbx_error *err);
/* Says why a connection is not served, if that can be done without blocking. */
void wire_refuse(int fd, const struct sbx_error *err);

#endif
