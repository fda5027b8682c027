/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Matches a typical path in place, without copying it, on kernels that let a program load from any
 * address. One pass climbs from the file to the root and records each step. A second goes back
 * down, matches the names and checks that no step has changed, which proves that the whole path
 * existed at one moment.
 */
#ifndef SBX_BPF_FASTPATH_H
#define SBX_BPF_FASTPATH_H

#include "match.h"

#define FASTPATH_STEPS 20 /* names and mounts; the stack holds no more */
#define FASTPATH_NAME 96  /* with its NUL; each byte costs the verifier */
/* Later steps must have short names, so that names of up to NAME_MAX never exceed PATH_MAX. */
#define FASTPATH_FREE_STEPS \
	((SBX_PATH_MAX - 1 - FASTPATH_STEPS * FASTPATH_NAME) / (256 - FASTPATH_NAME))
#define FASTPATH_MOUNT 1 /* tag in the low bit of an address: the step is a mount */

/* Since 6.2. The verifier turns it into a move, and guards the loads that follow. */
extern void *bpf_rdonly_cast(const void *address, __u32 type) __ksym __weak;

#define guarded(type, address) \
	as(type, bpf_rdonly_cast((void *)(address), bpf_core_type_id_kernel(struct type)))
/* Loads 64 bits, by casting to a struct that starts with such a field. A fault reads as 0. */
#define load_word(address) ((__u64)READ_ONCE(guarded(__kernel_timespec, address)->tv_sec))
#define load_field(type, address, field) \
	load_word((__u64)(address) + field_offset(struct type, field))

#define size_of_name(address) READ_ONCE(guarded(dentry, address)->d_name.len)
#define sequence_of(address) READ_ONCE(guarded(dentry, address)->d_seq.seqcount.sequence)

struct fastpath_step {
	__u64 object;
	__u64 witness; /* a dentry's sequence count, or a mount's parent ^ mount point */
};

/* Returns the state after a slash and the name, or -1. It is global, to be verified only once. */
__noinline int fastpath_match_name(__u32 table_offset, __u32 from, __u64 dentry)
{
	__u64 name = load_field(dentry, dentry, d_name.name);
	const __u32 *table = match_table(table_offset);
	const __u32 *state;

	if (!table)
		return -1;
	state = match_step(table, match_state(table, from), '/');
	for (__u32 done = 0; done < FASTPATH_NAME; done += sizeof(__u64)) {
		union {
			__u64 word;
			volatile __u8 bytes[sizeof(__u64)];
		} part = { load_word(name + done) };

#pragma unroll
		for (int i = 0; i < sizeof(part); i++) {
			__u64 byte = part.bytes[i];

			/* A word of zeros may be one that could not be read. */
			if (!byte)
				return i || (done && done == size_of_name(dentry))
					       ? (int)(state - table)
					       : -1;
			state = match_step(table, state, byte);
		}
	}
	return -1;
}

/*
 * Returns the number of steps to the task's root, or 0 if the climb does not get there. No branch
 * here or below may depend on the kinds of earlier steps, or the verifier would try each
 * combination.
 */
static __always_inline int fastpath_climb(struct fastpath_step *fastpath, const struct path *path)
{
	__u64 fs = load_field(task_struct, bpf_get_current_task_btf(), fs);
	__u64 root = load_field(fs_struct, fs, root.mnt) - field_offset(struct mount, mnt);
	__u64 root_dentry = load_field(fs_struct, fs, root.dentry);
	__u64 mount = load_field(path, path, mnt) - field_offset(struct mount, mnt);
	__u64 top = load_field(mount, mount, mnt.mnt_root);
	__u64 dentry = load_field(path, path, dentry);

	for (int count = 0; count < FASTPATH_STEPS; count++) {
		if (dentry != top) {
			/*
			 * An odd count means a rename in progress. Rounded down, it never matches
			 * again.
			 */
			fastpath[count] =
				(struct fastpath_step){ dentry, sequence_of(dentry) & ~1ULL };
			if (count >= FASTPATH_FREE_STEPS && size_of_name(dentry) >= FASTPATH_NAME)
				return 0;
			dentry = load_field(dentry, dentry, d_parent);
		} else if (mount != root) {
			__u64 parent = load_field(mount, mount, mnt_parent);

			dentry = load_field(mount, mount, mnt_mountpoint);
			/* A mount on the root could give a path with no name, and so no slash. */
			if (parent == mount || dentry == root_dentry)
				return 0;
			fastpath[count] =
				(struct fastpath_step){ mount + FASTPATH_MOUNT, parent ^ dentry };
			mount = parent;
			top = load_field(mount, mount, mnt.mnt_root);
		} else {
			return dentry == root_dentry ? count : 0;
		}
	}
	return 0;
}

/* Returns the state after the step, or -1. No byte leads away from the states up to LAST_SINK. */
static __always_inline int fastpath_descend(const struct fastpath_step *step, __u32 table_offset,
					    int state, __u32 last_sink)
{
	__u64 object = step->object;

	if (object & FASTPATH_MOUNT) {
		object -= FASTPATH_MOUNT;
		return (load_field(mount, object, mnt_parent) ^
			load_field(mount, object, mnt_mountpoint)) == step->witness
			       ? state
			       : -1;
	}
	if ((__u32)state > last_sink)
		state = fastpath_match_name(table_offset, state, object);
	return sequence_of(object) == step->witness ? state : -1;
}

/* Returns NULL if the path is deep, has a long name, has changed, or does not lead to the root. */
static __always_inline const struct sbx_verdict *fastpath_match(__u32 table_offset,
								const struct path *path)
{
	struct fastpath_step fastpath[FASTPATH_STEPS];
	int count = fastpath_climb(fastpath, path);
	const __u32 *table = match_table(table_offset);
	__u32 last_sink;
	int state;

	if (!table || !count)
		return NULL;
	state = (int)match_header(table)->start;
	last_sink = match_header(table)->last_sink;
	for (const struct fastpath_step *step = fastpath + count; step-- != fastpath;) {
		state = fastpath_descend(step, table_offset, state, last_sink);
		if (state < 0)
			return NULL;
	}
	return match_verdict(table, state);
}

#endif
