/* SPDX-License-Identifier: MIT */
/* What in a container or in the host's settings keeps every sandbox from starting. */
#ifndef SBX_POOL_PROCESS_OBSTACLES_H
#define SBX_POOL_PROCESS_OBSTACLES_H

#include "pool/env.h"

/*
 * Call it after a start has failed. Replaces ERR with all that is in the way, and how to clear it.
 * Leaves ERR alone if it finds nothing.
 */
void obstacles_explain(const struct pool_env *env, struct sbx_error *err);

#endif
