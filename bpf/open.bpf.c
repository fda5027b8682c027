// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Opening a file. */
#include "fastpath.h"

#define SHORT_PATH 256
#define CHUNK 8

static __always_inline __u32 open_rights(const struct file *file)
{
	__u32 flags = file->f_flags;
	__u32 mode = flags & O_ACCMODE;

	/* Mode 3 opens for ioctls only, and the kernel asks for both permissions too. */
	return (mode != 1 ? SBX_RIGHT_READ : 0) |
	       (mode || flags & O_TRUNC ? SBX_RIGHT_WRITE | SBX_RIGHT_FILL : 0);
}

static __always_inline __u64 mount_namespace(const struct vfsmount *mnt)
{
	__u64 namespace = 0;

	bpf_probe_read_kernel(&namespace, sizeof(namespace),
			      (const char *)mnt + (field_offset(struct mount, mnt_ns) -
						   field_offset(struct mount, mnt)));
	return namespace;
}

/* Whole chunks need no test for the path's end. */
static __always_inline const struct sbx_verdict *match_short(const __u32 *table, const __u8 *path,
							     __u64 size)
{
	const __u32 *state = match_state(table, match_header(table)->start);
	const __u32 *last_sink = match_state(table, match_header(table)->last_sink);
	__u64 tail;

	for (__u64 done = CHUNK; done < SHORT_PATH && done <= size; done += CHUNK, path += CHUNK) {
#pragma unroll
		for (int i = 0; i < CHUNK; i++)
			state = match_step(table, state, path[i]);
		if (state <= last_sink)
			return match_verdict(table, state - table);
	}
	/* From a register, so that the verifier sees the same tail after each number of chunks. */
	tail = *(const __u64 *)path;
	barrier_var(tail);
	for (int i = 0; i < CHUNK - 1 && (__u8)tail; i++, tail >>= 8)
		state = match_step(table, state, (__u8)tail);
	return match_verdict(table, state - table);
}

/* Where the kernel has no guarded loads, a copy from bpf_d_path() is cheaper than a walk. */
static __always_inline const struct sbx_verdict *match_copy(__u32 table_offset,
							    const struct file *file)
{
	__u8 path[SHORT_PATH] __attribute__((aligned(8))) = { 0 };
	const __u32 *table;
	__u64 last;

	/* bpf_d_path() gives a misleading path for a mount of another namespace. */
	if (mount_namespace(file->f_path.mnt) != (__u64)bpf_get_current_task_btf()->nsproxy->mnt_ns)
		return NULL;
	last = bpf_d_path((struct path *)&file->f_path, (char *)path, sizeof(path)) - 2;
	barrier_var(last);
	/*
	 * A file that was moved out from under its bind mount reads as "/", and an unlinked one
	 * ends in " (deleted)".
	 */
	if (!last || last >= SHORT_PATH - 1 || path[last] == ')')
		return NULL;
	table = match_table(table_offset);
	return table ? match_short(table, path, last + 1) : NULL;
}

/* Allows the usual open. It never denies: the full check does that. */
static __always_inline bool is_plainly_allowed(const struct file *file, bool by_fastpath)
{
	const struct sbx_binding *binding = fastpath_binding();
	const struct inode *inode = file->f_inode;
	const struct super_block *sb = inode->i_sb;
	__u32 type = inode->i_mode & S_IFMT;
	const struct sbx_verdict *verdict;
	__u32 magic = sb->s_magic;
	__u32 table, wanted;

	if (!binding || (type != S_IFREG && type != S_IFDIR) || magic == PROC_SUPER_MAGIC)
		return false;
	table = READ_ONCE(binding->table);
	verdict = by_fastpath ? fastpath_match(table, (__u64)file->f_path.mnt,
					       (__u64)file->f_path.dentry)
			      : match_copy(table, file);
	/*
	 * Computed after the match, or the verifier would follow that once for each kind of open.
	 */
	wanted = open_rights(file);
	if (!verdict || wanted & verdict->denied ||
	    (wanted & SBX_RIGHT_WRITE &&
	     (verdict->denied & SBX_RIGHT_SHARE || sbx_is_kernel_fs(magic))))
		return false;
	return !(wanted & ~(verdict->granted | SBX_RIGHT_FILL)) || floor_grant(binding, sb->s_dev);
}

/* Not inlined, so that its stack space is free again for the full check. */
static __noinline bool is_allowed_by_copy(const struct file *file)
{
	return is_plainly_allowed(file, false);
}

static __always_inline int judge_open(struct check *check, const struct file *file)
{
	__u32 wanted = open_rights(file);
	__u32 op = wanted & SBX_RIGHT_WRITE ? SBX_OP_WRITE : SBX_OP_READ;

	check_object(check, file->f_flags & OPEN_FOR_EXEC ? SBX_OP_EXEC : op, &file->f_path);
	return path_judge(check, wanted, USE_CONTENT);
}

static __noinline int check_open(const struct file *file)
{
	return checked(0, judge_open(check, file));
}

/* The agent loads one of these two. */
SEC("lsm/file_open")
int BPF_PROG(sbx_file_open, struct file *file, int ret)
{
	if (ret || task_is_outside() || is_plainly_allowed(file, true))
		return hook_result(ret);
	return hook_result(check_open(file));
}

SEC("lsm/file_open")
int BPF_PROG(sbx_file_open_copy, struct file *file, int ret)
{
	if (ret || task_is_outside() || is_allowed_by_copy(file))
		return hook_result(ret);
	return hook_result(check_open(file));
}
