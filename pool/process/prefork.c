// SPDX-License-Identifier: MIT
#include "pool/process/prefork.h"

#include <poll.h>

#include "pool/env.h"

void prefork_refill(struct pool_env *env)
{
	if (env->keeps_spare && !env->spare.pid)
		spawn_prefork(env, 0, &env->spare, NULL);
}

void prefork_drop(struct pool_env *env)
{
	spawn_discard(env, &env->spare);
}

/* A preforked process says nothing before "start", unless it has failed or was killed. */
static bool has_failed(const struct sandbox_process *prefork)
{
	return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ prefork->control_fd, POLLIN }, 1, 0));
}

int prefork_take(struct pool_env *env, const struct spec *spec, struct sandbox_process *out,
		 struct sbx_error *err)
{
	unsigned int kind = (spec->header->flags & SPEC_HOST_NET ? PREFORK_HOST_NETWORK : 0) |
			    (spec->header->limits.cpu_millis ? PREFORK_CPU_LIMIT : 0);

	if (env->spare.pid && has_failed(&env->spare))
		spawn_discard(env, &env->spare);
	if (kind || !env->spare.pid)
		return spawn_prefork(env, kind, out, err);
	*out = env->spare;
	env->spare.pid = 0;
	return 0;
}
