// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Some hooks get a dentry without the mount that it was reached through. Each of the sandbox's
 * mounts that shows the dentry gives it a path, an alias. They are searched at the time of the
 * call, so mounts that the host adds later are covered too.
 */
#include "check.h"

/* The walk visits each mount twice, and the kernel allows 100,000 mounts by default. */
#define ALIAS_STEPS_MAX (1U << 18)

/* The alias that is judged is the one with the highest rank. */
enum rank {
	RANK_NONE,
	RANK_NOT_GRANTED,
	RANK_GRANTED, /* the caller could have used this path, whichever it did use */
	RANK_DENIED,  /* a deny rule wins under any name */
};

static __always_inline enum rank alias_rank(struct check *check)
{
	struct mount *mount = as(mount, check->alias.at);
	__u32 wanted = check->alias.wanted;

	if ((__u64)peek(mount, mnt.mnt_sb) != check->alias.sb)
		return RANK_NONE;
	if (wanted & SBX_RIGHT_WRITE && peek(mount, mnt.mnt_flags) & MOUNT_READONLY)
		return RANK_NONE;
	check->object.mount = check->alias.at;
	if (path_resolve(check) == SBX_REASON_UNREACHABLE)
		return RANK_NONE;
	if (check->denied & wanted)
		return RANK_DENIED;
	return wanted & ~check->granted ? RANK_NOT_GRANTED : RANK_GRANTED;
}

/* One step of a depth-first walk over the tree of mounts. */
static long alias_step(__u32 index, struct check **context)
{
	struct check *check = *context;
	struct alias_search *search = &check->alias;
	__u64 children = field_offset(struct mount, mnt_mounts);
	struct mount *mount = as(mount, search->at);
	__u64 parent = search->at;
	enum rank rank;
	__u64 next;

	if (!search->climbing) {
		rank = alias_rank(check);
		/* On a tie, report the later mount: a bind mount exists to be used. */
		if (rank && rank >= search->best_rank) {
			search->best_rank = rank;
			search->best = search->at;
		}
		next = (__u64)peek(mount, mnt_mounts.next);
	} else if (search->at == search->root) {
		search->finished = 1;
		return 1;
	} else {
		parent = (__u64)peek(mount, mnt_parent);
		next = (__u64)peek(mount, mnt_child.next);
	}
	search->climbing = next == parent + children;
	search->at = search->climbing ? parent : next - field_offset(struct mount, mnt_child);
	return 0;
}

/*
 * Sets check->object.mount for check->object.dentry. With no alias, that is the root mount, from
 * which the dentry is unreachable. Returns 0, or a reason if the mounts changed under the search.
 */
__noinline int alias_choose(struct check *check, __u32 wanted)
{
	__u64 root = mount_of(peek(bpf_get_current_task_btf(), fs, root.mnt));

	if (!check)
		return SBX_REASON_UNSTABLE;
	check->alias = (struct alias_search){
		.at = root,
		.root = root,
		.best = root,
		.sb = (__u64)peek(as(dentry, check->object.dentry), d_sb),
		.wanted = wanted,
	};
	bpf_loop(ALIAS_STEPS_MAX, alias_step, &check, 0);
	check->object.mount = check->alias.best;
	return check->alias.finished ? 0 : SBX_REASON_UNSTABLE;
}
