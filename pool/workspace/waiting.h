/* SPDX-License-Identifier: MIT */
/* Whoever holds a lock may have been suspended, so every wait for one has an end, and can be told.
 */
#ifndef SBX_POOL_WORKSPACE_WAITING_H
#define SBX_POOL_WORKSPACE_WAITING_H

#include "base/error.h"

struct waiting {
	unsigned int limit_ms;
	void (*tell)(const char *what); /* once a wait has taken a second; may be NULL */
};
extern struct waiting waiting;

/* Takes the exclusive flock() of FD, which is that of WHAT. */
int waiting_lock(int fd, const char *what, struct sbx_error *err);

#endif
