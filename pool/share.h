/* SPDX-License-Identifier: MIT */
/* How much of the pool one user may take. The agent's own user has no quota. */
#ifndef SBX_POOL_SHARE_H
#define SBX_POOL_SHARE_H

#include "pool/pool.h"

bool share_has_all_workers(const struct pool *pool, uid_t uid);
int share_admit_claim(const struct pool *pool, uid_t uid, struct sbx_error *err);
/* Gives up the user's idle workers if that makes room. */
int share_admit_spec(struct pool *pool, const struct identity *identity, const struct spec *spec,
		     struct sbx_error *err);

#endif
