/* SPDX-License-Identifier: MIT */
/* What a sandbox uses, from its own /proc, so that it is known with or without cgroups. */
#ifndef SBX_POOL_WORKER_USAGE_H
#define SBX_POOL_WORKER_USAGE_H

#include "pool/worker/worker.h"

int usage_serve(void *owner, struct message *request, struct sbx_error *err);
/* The CPU time of all that the worker has reaped. */
uint64_t usage_of_children_us(void);

#endif
