/* SPDX-License-Identifier: MIT */
#ifndef SBX_POOL_PROCESS_CONFINE_H
#define SBX_POOL_PROCESS_CONFINE_H

#include "pool/env.h"
#include "pool/process/spawn.h"
#include "protocol/worker_start.h"

#define CONFINE_FD_PROGRAM WORKER_FD_END

/*
 * The life of a preforked process of that KIND, from the fork to the worker's exec. FDS are its
 * descriptors up to CONFINE_FD_PROGRAM, by the number that each is to have. AGENT has the IDs from
 * before the fork.
 */
__attribute__((noreturn)) void confine(const struct pool_env *env, unsigned int kind,
				       const struct identity *agent, int *fds);
int confine_namespace_error(const struct pool_env *env, int errnum, struct sbx_error *err);

#endif
