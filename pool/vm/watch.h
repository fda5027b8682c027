/* SPDX-License-Identifier: MIT */
/*
 * One round of poll(). A handler may run after an earlier one of the same round has finished with
 * its owner, so owners are freed only between rounds.
 */
#ifndef SBX_POOL_VM_WATCH_H
#define SBX_POOL_VM_WATCH_H

#include <poll.h>

#include "base/buffer.h"

struct watches {
	struct buffer fds;
	struct buffer handlers;
};

/* Does nothing for a negative FD, or without EVENTS. */
void watches_add(struct watches *watches, int fd, short events,
		 void (*ready)(void *owner, short events), void *owner);
/* Waits, runs the handlers in the order in which they were added, and forgets them. */
int watches_run(struct watches *watches, int timeout_ms);
void watches_done(struct watches *watches);

#endif
