/* SPDX-License-Identifier: MIT */
/* The pipes, sockets and terminal that a command gets in place of the host's descriptors. */
#ifndef SBX_POOL_VM_GUEST_DESCRIPTORS_H
#define SBX_POOL_VM_GUEST_DESCRIPTORS_H

#include "pool/vm/guest/agent.h"
#include "pool/worker/launch.h"

struct descriptors {
	struct launch launch; /* borrows them */
	int fds[3 + SBX_FDS_MAX];
	size_t count;
};

/* Fills zeroed DESCRIPTORS with the command's ends, and opens a stream for each other end. */
int descriptors_open(struct descriptors *descriptors, uint64_t command, const struct vm_exec *exec);
void descriptors_done(struct descriptors *descriptors);
void descriptors_resize(uint64_t command, const struct winsize *window);
/* Ends the command's streams. If it FAILED to start, some may never have been opened. */
void descriptors_finish(uint64_t command, bool failed);

#endif
