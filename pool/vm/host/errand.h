/* SPDX-License-Identifier: MIT */
/*
 * An errand is a frame from the guest that the policy may refuse: a file call, a connection or a
 * DNS query. The monitor has the command's stand-in run it, so that a denial is that command's.
 * The two talk in packets, each a frame with descriptors.
 */
#ifndef SBX_POOL_VM_HOST_ERRAND_H
#define SBX_POOL_VM_HOST_ERRAND_H

#include <sbx.h>

#include "pool/vm/protocol.h"

#define PACKET_FDS_MAX (3 + SBX_FDS_MAX + 1)

struct packet {
	struct vm_frame frame;
	union {
		struct vm_caller caller; /* each errand starts with one */
		struct vm_reply reply;
		struct vm_signal signal;
		struct vm_exit exit;
		char bytes[sizeof(struct vm_call) + 2UL * PATH_MAX];
	};
	int fds[PACKET_FDS_MAX];
	size_t fd_count;
};

/* All return -errno or 0. */
int packet_send(int fd, struct vm_frame frame, const void *payload, const int *fds,
		size_t fd_count);
/* With -EMFILE, the packet is whole but for descriptors. */
int packet_receive(int fd, struct packet *packet);
void packet_done(struct packet *packet);

/*
 * The frame must have been checked. Sets *FD to what it opened, or -1. TOOLS, which may be NULL, is
 * the path of the socket for host tools.
 */
struct vm_reply errand_run(const struct vm_frame *frame, const void *payload, int root_fd,
			   const char *tools, int *fd);

#endif
