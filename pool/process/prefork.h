/* SPDX-License-Identifier: MIT */
/* Keeps one spare preforked process, which saves a cold start a third of its work. */
#ifndef SBX_POOL_PROCESS_PREFORK_H
#define SBX_POOL_PROCESS_PREFORK_H

#include "pool/process/spawn.h"

/* Makes the spare, if ENV keeps one and has none. If that fails, each start forks its own. */
void prefork_refill(struct pool_env *env);
void prefork_drop(struct pool_env *env);
/* Gives a preforked process that suits SPEC: the spare, or else a new one. */
int prefork_take(struct pool_env *env, const struct spec *spec, struct sandbox_process *out,
		 struct sbx_error *err);

#endif
