/* SPDX-License-Identifier: MIT */
/* One preforked process that is made ahead of time, which spares a cold start a third of its work.
 */
#ifndef SBX_POOL_PROCESS_PREFORK_H
#define SBX_POOL_PROCESS_PREFORK_H

#include "pool/process/spawn.h"

/* Makes one, if the environment keeps one and has none. After a failure, each start makes its own.
 */
void prefork_refill(struct pool_env *env);
void prefork_drop(struct pool_env *env);
/* Gives a preforked process that suits SPEC: the reserve, or else a new one. */
int prefork_take(struct pool_env *env, const struct spec *spec, struct sandbox_process *out,
		 struct sbx_error *err);

#endif
