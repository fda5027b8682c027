/* SPDX-License-Identifier: MIT */
/*
 * The process that stands for a command on the host. The worker times, signals and kills it like
 * any command. It hands its descriptors to the monitor, and runs the command's errands.
 */
#ifndef SBX_POOL_VM_HOST_STAND_IN_H
#define SBX_POOL_VM_HOST_STAND_IN_H

#include <signal.h>

#include "pool/vm/protocol.h"

/* The worker queues this for each signal, with the number as its value. */
#define STAND_IN_SIGNAL SIGRTMIN
#define STAND_IN_TO_GROUP 0x100

struct stand_in_order {
	int monitor_fd;
	const int *numbers; /* of its open descriptors */
	size_t number_count;
	int terminal; /* one of those, or -1 */
	const char *cwd;
	mode_t umask;
	const char *const *argv;
	const char *const *env;
	const char *tools; /* the socket for its host tools, or NULL */
};

/* Needs all signals blocked. Returns once the command has ended, or cannot go on. */
struct vm_exit stand_in_run(const struct stand_in_order *order);

#endif
