/* SPDX-License-Identifier: MIT */
/* Reads and drops the output of processes that outlived their command, so that they can go on. */
#ifndef SBX_POOL_WORKER_DRAIN_H
#define SBX_POOL_WORKER_DRAIN_H

#include "pool/worker/worker.h"

/* Takes the request's descriptors, and has no reply. */
int drain_serve(void *owner, struct message *request, struct sbx_error *err);
void drains_clear(struct worker *worker);

#endif
