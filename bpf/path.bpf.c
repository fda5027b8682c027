// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The path matcher: finds an object's path as the sandbox sees it, and what the table says of it.
 *
 * bpf_d_path() is refused in most hooks, so the path is collected here, from its end. No lock can
 * be held meanwhile. Instead a second pass must meet the same dentries with the same sequence
 * counts, which proves that the path existed as a whole between the two.
 */
#include "match.h"

/* Sixteen attempts at the deepest path, and thousands at an ordinary one. */
#define WALK_STEPS_MAX (1U << 16)
#define NAME_MAX 255
#define MATCH_CHUNK 8

static __always_inline void walk_enter(struct walk *walk, __u64 mount, __u64 dentry)
{
	walk->at.mount = mount;
	walk->at.dentry = dentry;
	walk->mount_root = (__u64)peek(as(mount, mount), mnt.mnt_root);
}

static __always_inline void walk_restart(struct check *check, bool verifying)
{
	struct walk *walk = &check->walk;

	walk->first_sum = walk->sum;
	walk->sum = 0;
	walk->verifying = verifying;
	if (!verifying)
		walk->torn = 0;
	walk->start = SBX_PATH_MAX;
	walk_enter(walk, check->object.mount, check->object.dentry);
}

static __always_inline long walk_end_pass(struct check *check, __u32 failure)
{
	struct walk *walk = &check->walk;

	if (walk->verifying && walk->sum == walk->first_sum && !walk->torn) {
		walk->failure = failure;
		return 1;
	}
	walk_restart(check, !walk->verifying);
	return 0;
}

static __always_inline void walk_note(struct walk *walk, __u64 value)
{
	__u64 mixed = (walk->sum ^ value) * 0x9e3779b97f4a7c15ULL;

	walk->sum = mixed ^ mixed >> 32;
}

/* Prepends the dentry's name to the path and moves to its parent. Returns 0 or an SBX_REASON_*. */
static __always_inline __u32 walk_name(struct check *check)
{
	struct walk *walk = &check->walk;
	struct dentry *dentry = as(dentry, walk->at.dentry);
	__u32 sequence = peek(dentry, d_seq.seqcount.sequence);
	__u64 parent = (__u64)peek(dentry, d_parent);
	__u32 size = peek(dentry, d_name.len);
	__u32 start = walk->start - size;

	walk->torn |= sequence & 1;
	walk_note(walk, (__u64)sequence << 32 | size);
	walk_note(walk, parent);
	if (parent == walk->at.dentry)
		return SBX_REASON_UNREACHABLE;
	if (size > NAME_MAX || walk->start < size + 2)
		return SBX_REASON_TOO_LONG;
	if (!walk->verifying) {
		const void *name = peek(dentry, d_name.name);

		barrier_var(size);
		if (bpf_probe_read_kernel(&check->path[start % SBX_PATH_MAX], size & NAME_MAX,
					  name))
			walk->torn = 1;
		check->path[(start - 1) % SBX_PATH_MAX] = '/';
	}
	walk->start = start - 1;
	walk->at.dentry = parent;
	return SBX_REASON_NONE;
}

static long walk_step(__u32 index, struct check **context)
{
	struct check *check = *context;
	struct walk *walk = &check->walk;
	struct mount *mount = as(mount, walk->at.mount);
	__u32 failure;
	__u64 parent;

	if (walk->at.dentry == walk->root.dentry && walk->at.mount == walk->root.mount)
		return walk_end_pass(check, SBX_REASON_NONE);
	if (walk->at.dentry != walk->mount_root) {
		failure = walk_name(check);
		return failure ? walk_end_pass(check, failure) : 0;
	}
	parent = (__u64)peek(mount, mnt_parent);
	if (parent == walk->at.mount)
		return walk_end_pass(check, SBX_REASON_UNREACHABLE);
	walk_note(walk, parent);
	walk_enter(walk, parent, (__u64)peek(mount, mnt_mountpoint));
	return 0;
}

static long match_chunk(__u32 index, struct check **context)
{
	struct check *check = *context;
	const __u32 *table = match_table(check->binding.table);
	__u64 at = check->cursor;
	const __u32 *state;

	if (!table)
		return 1;
	state = match_state(table, check->state);
	for (int i = 0; i < MATCH_CHUNK && at < SBX_PATH_MAX; i++, at++)
		state = match_step(table, state, (__u8)check->path[at]);
	check->state = state - table;
	check->cursor = at;
	return at >= SBX_PATH_MAX;
}

static __always_inline void path_match(struct check *check)
{
	const __u32 *table = match_table(check->binding.table);
	const struct sbx_verdict *verdict;

	if (!table)
		return;
	check->cursor = check->walk.start;
	check->state = match_header(table)->start;
	bpf_loop(SBX_PATH_MAX / MATCH_CHUNK, match_chunk, &check, 0);
	verdict = match_verdict(table, check->state);
	if (!verdict || check->cursor < SBX_PATH_MAX)
		return;
	check->granted = verdict->granted;
	check->denied = verdict->denied;
	check->subtree = verdict->subtree;
}

/*
 * Sets the path, `granted`, `denied` and `subtree` for check->object. Returns 0, or the reason why
 * the object has no path. In that case the path is the part that was found, and no right is
 * granted.
 */
__noinline int path_resolve(struct check *check)
{
	const struct fs_struct *fs = peek(bpf_get_current_task_btf(), fs);
	struct walk *walk;

	if (!check)
		return SBX_REASON_UNSTABLE;
	walk = &check->walk;
	walk->root.mount = mount_of(peek(fs, root.mnt));
	walk->root.dentry = (__u64)peek(fs, root.dentry);
	walk->failure = SBX_REASON_UNSTABLE;
	walk_restart(check, false);
	bpf_loop(WALK_STEPS_MAX, walk_step, &check, 0);
	if (walk->start >= SBX_PATH_MAX) {
		walk->start = SBX_PATH_MAX - 1;
		check->path[SBX_PATH_MAX - 1] = '/';
	}
	check->event.path_size = SBX_PATH_MAX - walk->start;
	check->granted = 0;
	check->denied = ALL_RIGHTS;
	if (walk->failure)
		return (int)walk->failure;
	path_match(check);
	check->granted |=
		floor_grant(&check->binding, peek(as(dentry, check->object.dentry), d_sb, s_dev));
	return 0;
}
