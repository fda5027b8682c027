/* SPDX-License-Identifier: MIT */
/* How much of the pool one user may take. The agent's own user has no quota. */
#ifndef SBX_POOL_QUOTA_H
#define SBX_POOL_QUOTA_H

#include "pool/pool.h"

/* Half of the BPF arena, which is more than the largest table takes. */
#define QUOTA_TABLES_MAX (12U << 20)
#define QUOTA_SPECS_MAX (128U << 20)

bool quota_has_all_workers(const struct pool *pool, uid_t uid);
int quota_admit_request(const struct pool *pool, uid_t uid, struct sbx_error *err);
bool quota_has_room(const struct pool *pool, uid_t uid, const struct spec *spec);

#endif
