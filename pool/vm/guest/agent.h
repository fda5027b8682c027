/* SPDX-License-Identifier: MIT */
/*
 * sbx-guest, the guest's PID 1. It serves the guest's root to the kernel, so it must never touch a
 * file there itself: only its children do.
 */
#ifndef SBX_POOL_VM_GUEST_AGENT_H
#define SBX_POOL_VM_GUEST_AGENT_H

#include "pool/vm/port.h"
#include "protocol/spec.h"

#define GUEST_ROOT "/root"
/* What the commands have as /dev. */
#define GUEST_DEVICES "/devices"
#define GUEST_JOBS "/cgroup/jobs"

struct agent {
	struct port port;
	struct vm_start start;
	gid_t *groups;
	struct spec spec;
	uint64_t streams_opened;
};

extern struct agent agent;

/* Ends the VM, with WHAT as the reason, if RESULT is negative: -1 for errno, or else -errno. */
int must(long result, const char *what);
/* The same for a null pointer. */
void *must_have(void *memory);

#endif
