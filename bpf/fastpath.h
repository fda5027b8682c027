/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The hottest hooks first try a fast path, which needs no struct check and copies no path. It can
 * only allow: whatever it does not is left to the full check, which alone denies and reports.
 */
#ifndef SBX_BPF_FASTPATH_H
#define SBX_BPF_FASTPATH_H

#include "match.h"

/* What a global function's argument must point to, so that no state lies outside it. */
struct table_room {
	__u32 words[SBX_ARENA_WORDS - SBX_TABLE_OFFSET_MAX];
};

/* A struct path, as plain numbers: a global function takes no kernel pointer. */
struct fastpath_object {
	__u64 mnt;
	__u64 dentry;
};

int fastpath_walk(const struct table_room *table, const struct fastpath_object *object);

/* Returns NULL if the path is deep, has a long name, has changed, or does not lead to the root. */
static __always_inline const struct sbx_verdict *fastpath_match(__u32 table_offset, __u64 mnt,
								__u64 dentry)
{
	const struct fastpath_object object = { mnt, dentry };
	const __u32 *table = match_table(table_offset);
	int state;

	if (!table)
		return NULL;
	state = fastpath_walk((const struct table_room *)table, &object);
	return state < 0 ? NULL : match_verdict(table, state);
}

/* The current sandbox's binding, or NULL if it has no table. */
static __always_inline const struct sbx_binding *fastpath_binding(void)
{
	__u64 sandbox = current_sandbox();
	const struct sbx_binding *binding = bpf_map_lookup_elem(&bindings, &sandbox);

	return binding && !(binding->flags & SBX_BINDING_WORKER) ? binding : NULL;
}

#endif
