/* SPDX-License-Identifier: MIT */
/* A lock's holder may be suspended, so every wait for a lock has a timeout and can be reported. */
#ifndef SBX_WORKSPACE_WAITING_H
#define SBX_WORKSPACE_WAITING_H

#include "base/error.h"

struct waiting {
	unsigned int limit_ms;
	sbx_note_fn *note; /* called once a wait has taken a second; may be NULL */
	void *context;
};
extern struct waiting waiting;

/* Takes the exclusive flock() of FD, which is that of WHAT. */
int waiting_lock(int fd, const char *what, struct sbx_error *err);

#endif
