/* SPDX-License-Identifier: MIT */
/* The descriptors that a command gets besides its stdio, each under the number that it names. */
#ifndef SBX_POOL_WORKER_PASSED_H
#define SBX_POOL_WORKER_PASSED_H

#include "protocol/message.h"

struct passed {
	size_t count;
	int numbers[SBX_FDS_MAX];
	int fds[SBX_FDS_MAX]; /* owned */
};

void passed_done(struct passed *passed);
/* Keeps one descriptor for the session's next command. */
int passed_serve(void *session, struct message *request, struct sbx_error *err);

#endif
