/* SPDX-License-Identifier: MIT */
/*
 * A sandbox starts in two halves. The first is the same for every user and policy, and leaves a
 * preforked process: a child of the agent in new cgroups and namespaces, which waits for its one
 * order.
 */
#ifndef SBX_POOL_PROCESS_SPAWN_H
#define SBX_POOL_PROCESS_SPAWN_H

#include "pool/backend.h"

/* What a preforked process must know from the start. Most sandboxes need neither. */
#define PREFORK_HOST_NETWORK (1U << 0)
#define PREFORK_CPU_LIMIT (1U << 1)

int spawn_prefork(const struct pool_env *env, unsigned int kind, struct sandbox_process *out,
		  struct sbx_error *err);
/*
 * Makes a worker of it. On its control socket comes "mounted" or an error from the confining code,
 * which the client cannot tamper with, and after that whatever the worker says. ADOPT_FD may be -1.
 */
int spawn_worker(const struct sandbox_process *prefork, const struct identity *identity,
		 const struct spec *spec, int adopt_fd, struct sbx_error *err);
/* Kills a preforked process, if there is one, and clears it away: at once, or else from the loop.
 */
void spawn_discard(const struct pool_env *env, struct sandbox_process *prefork);

#endif
