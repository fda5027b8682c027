/* SPDX-License-Identifier: MIT */
/* A batch of netlink requests that is sent in one piece. A zeroed one is empty. */
#ifndef SBX_POOL_PROCESS_NETLINK_H
#define SBX_POOL_PROCESS_NETLINK_H

#include <libmnl/libmnl.h>

#include "base/buffer.h"

/* The most that one request may grow to. */
#define NETLINK_REQUEST_MAX 1024

struct batch {
	struct buffer bytes;
	struct nlmsghdr *last;
	union {
		struct nlmsghdr header;
		char space[NETLINK_REQUEST_MAX];
	} request;
};

/* Starts a request with the SIZE bytes at HEAD. It can be added to until the next one starts. */
struct nlmsghdr *batch_add(struct batch *batch, uint16_t type, uint16_t flags, const void *head,
			   size_t size);
/* Sends and empties the batch. Returns the kernel's first error. */
int batch_send(struct batch *batch, int protocol);

#endif
