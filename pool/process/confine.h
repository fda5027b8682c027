/* SPDX-License-Identifier: MIT */
/* The child's side of starting a sandbox. */
#ifndef SBX_POOL_PROCESS_CONFINE_H
#define SBX_POOL_PROCESS_CONFINE_H

#include "pool/env.h"
#include "pool/process/spawn.h"
#include "protocol/worker_start.h"

#define CONFINE_FD_PROGRAM WORKER_FD_END

/*
 * Runs a preforked process from the fork to the exec of sbx-worker. KIND has PREFORK_* flags.
 * FDS[N] becomes descriptor N, up to CONFINE_FD_PROGRAM. AGENT has the IDs from before the fork.
 */
__attribute__((noreturn)) void confine(const struct pool_env *env, unsigned int kind,
				       const struct identity *agent, int *fds);

#endif
