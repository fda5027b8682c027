// SPDX-License-Identifier: MIT
#include "workspace/provider.h"

#include <string.h>

const struct provider direct_provider = { .name = "direct" };

static const struct provider *const providers[] = {
	&direct_provider,
	&overlay_provider,
	&worktree_provider,
};

int provider_find(const char *name, const struct provider **out, struct sbx_error *err)
{
	int ret;

	for (size_t i = 0; i < ARRAY_SIZE(providers); i++) {
		if (!strcmp(providers[i]->name, name ?: direct_provider.name)) {
			*out = providers[i];
			return 0;
		}
	}
	ret = error_set(err, SBX_ERR_INVALID, "\"%.64s\" is no kind of workspace", name);
	error_hint(err, "the kinds are direct, overlay and worktree; -C names the folder");
	return ret;
}
