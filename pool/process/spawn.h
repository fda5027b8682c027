/* SPDX-License-Identifier: MIT */
/*
 * A sandbox starts in two halves. The first is the same for every user and policy, and leaves a
 * preforked process: a child of the agent in new cgroups and namespaces, which waits for the
 * agent's "start" message.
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
 * Sends "start", which turns PREFORK into a worker. The first message on its control socket is
 * "mounted" or an error, from confine.c, so the client cannot tamper with it. All later ones are
 * the worker's. ADOPT_FD may be -1.
 */
int spawn_worker(const struct sandbox_process *prefork, const struct identity *identity,
		 const struct spec *spec, int adopt_fd, struct sbx_error *err);
/* Kills PREFORK, if it exists, and cleans up: at once, or later from the event loop. */
void spawn_discard(const struct pool_env *env, struct sandbox_process *prefork);

#endif
