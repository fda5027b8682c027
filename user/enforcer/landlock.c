// SPDX-License-Identifier: MIT
/*
 * Landlock needs nothing of the agent: confine.c seals the mounts, and the worker adds the rules.
 */
#include "enforcer/enforcer.h"

#include "rules/table.h"

static int landlock_open(const struct enforcer_home *home, struct enforcer **out,
			 struct sbx_error *err)
{
	int abi = host_landlock_abi(err);

	if (abi < 0)
		return abi;
	*out = malloc(sizeof(**out));
	if (!*out)
		return error_memory(err);
	**out = (struct enforcer){ .ops = &enforcer_landlock,
				   .landlock_abi = abi,
				   .denials_fd = -1 };
	return 0;
}

static void landlock_close(struct enforcer *enforcer)
{
	free(enforcer);
}

static int landlock_accept(const struct spec *spec, struct sbx_error *err)
{
	bool supervised = spec->header->flags & SPEC_SUPERVISED;

	if (supervised != !!spec->header->table_size || spec->header->flags & SPEC_REVIEWS_ONLY)
		return error_set(err, SBX_ERR_PROTOCOL, "the spec was made for another enforcer");
	return supervised ? table_validate(spec->table, spec->header->table_size, err) : 0;
}

static int landlock_prepare(struct enforcer *enforcer, struct confinement *confinement,
			    const struct spec *spec, struct sbx_error *err)
{
	return 0;
}

static int landlock_bind(struct enforcer *enforcer, struct confinement *confinement,
			 const dev_t devices[SBX_FS_COUNT], struct sbx_error *err)
{
	return 0;
}

static int landlock_adopt(struct enforcer *enforcer, struct confinement *confinement,
			  struct sbx_error *err)
{
	return 0;
}

static void landlock_tidy(struct enforcer *enforcer)
{
}

static void landlock_forget(struct enforcer *enforcer, struct confinement *confinement)
{
}

static bool landlock_drain(struct enforcer *enforcer, const struct denial_sink *sink, bool all)
{
	return true;
}

const struct enforcer_ops enforcer_landlock = {
	.name = "landlock",
	.open = landlock_open,
	.close = landlock_close,
	.accept = landlock_accept,
	.prepare = landlock_prepare,
	.bind = landlock_bind,
	.adopt = landlock_adopt,
	.rebind = landlock_prepare,
	.settle = landlock_tidy,
	.prune = landlock_tidy,
	.forget = landlock_forget,
	.drain = landlock_drain,
};
