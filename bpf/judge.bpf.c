// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The verdict on one file access: the floor (sbx_floor.h) first, then the policy's table. */
#include "match.h"

#define PIPEFS_MAGIC 0x50495045

struct held_search {
	struct place object;
	__u32 mode;
	bool found;
};

static long held_step(__u32 fd, struct held_search *search)
{
	struct fdtable *table = peek(bpf_get_current_task_btf(), files, fdt);
	__u64 slot = (__u64)peek(table, fd) + fd * sizeof(__u64);
	struct file *file = NULL;

	if (fd >= peek(table, max_fds))
		return 1;
	bpf_probe_read_kernel(&file, sizeof(__u64), (void *)slot);
	if ((__u64)peek(file, f_path.dentry) != search->object.dentry ||
	    search->mode & ~peek(file, f_mode))
		return 0;
	search->found = true;
	return 1;
}

/* Stdio comes from the caller's mounts, so it has no path here. Reopening it gains nothing. */
static __always_inline bool is_held_open(const struct check *check, __u32 wanted)
{
	struct held_search search = {
		.object = check->object,
		.mode = (wanted & SBX_RIGHT_READ ? FMODE_READ : 0) |
			(wanted & SBX_RIGHT_WRITE ? FMODE_WRITE : 0),
	};

	if (wanted & ~(SBX_RIGHT_READ | SBX_RIGHT_WRITE))
		return false;
	bpf_loop(SBX_HELD_FDS, held_step, &search, 0);
	return search.found;
}

static __always_inline bool is_ordinary_device(__u32 device)
{
	return sbx_is_ordinary_device(device >> MINOR_BITS, device & ((1U << MINOR_BITS) - 1));
}

static __always_inline bool is_below_proc_pid(__u64 inode)
{
	__u64 container = inode - field_offset(struct proc_inode, vfs_inode);

	return inode && peek(as(proc_inode, container), pid);
}

static __always_inline __u32 floor_reason(const struct check *check, __u32 wanted, __u32 type)
{
	struct dentry *dentry = as(dentry, check->object.dentry);
	struct super_block *sb = peek(dentry, d_sb);
	__u32 magic = peek(sb, s_magic);

	if (type == S_IFBLK)
		return SBX_REASON_BLOCK_DEVICE;
	if (magic == PROC_SUPER_MAGIC) {
		if (peek(sb, s_dev) != check->binding.devices[SBX_FS_PROC])
			return SBX_REASON_FOREIGN_PROC;
		if (wanted & SBX_RIGHT_WRITE && !is_below_proc_pid((__u64)peek(dentry, d_inode)))
			return SBX_REASON_KERNEL_FS;
	}
	if (wanted & SBX_RIGHT_WRITE && sbx_is_kernel_fs(magic))
		return SBX_REASON_KERNEL_FS;
	return SBX_REASON_NONE;
}

static __always_inline int judge_rights(struct check *check, __u32 wanted, bool device, __u32 more)
{
	__u32 named = (wanted & SBX_RIGHT_READ ? SBX_RIGHT_DEV_READ : 0) |
		      (wanted & SBX_RIGHT_WRITE ? SBX_RIGHT_DEV_WRITE : 0);

	if (device && named & ~check->granted)
		return audit_denial(check, SBX_REASON_DEVICE, wanted);
	if (wanted & check->denied)
		return audit_denial(check, SBX_REASON_PATH_RULE, wanted & check->denied);
	if (wanted & ~check->granted)
		return audit_denial(check, SBX_REASON_PATH_NO_GRANT, wanted & ~check->granted);
	more &= check->denied;
	if (more & SBX_BLAMED_AS_WRITE)
		return audit_denial(check, SBX_REASON_PATH_RULE, more & SBX_BLAMED_AS_WRITE);
	if (more)
		return audit_denial(check, SBX_REASON_PATH_NO_GRANT, more);
	return 0;
}

/* Pipes, sockets and memfds have no name that a rule could match. */
static __always_inline int judge_nameless(struct check *check, __u32 wanted)
{
	/* Other processes also write to a command's stdout pipe, so it must not read that. */
	if (peek(as(dentry, check->object.dentry), d_sb, s_magic) == PIPEFS_MAGIC &&
	    !is_held_open(check, wanted))
		return audit_denial(check, SBX_REASON_PIPE, wanted);
	if (!(wanted & SBX_RIGHT_EXEC) || !(check->binding.flags & SBX_TABLE_EXEC_ALLOW))
		return 0;
	return audit_denial(check, SBX_REASON_MEMFD, SBX_RIGHT_EXEC);
}

/* Returns the hook's return value for check->object. path_resolve()'s results stay in CHECK. */
__noinline int path_judge(struct check *check, __u32 wanted, __u32 how)
{
	struct inode *inode;
	__u32 type = 0;
	__u32 failure;
	__u32 more = wanted & SBX_ONLY_DENIED;
	__u32 reason;

	if (!check)
		return -EACCES;
	wanted &= ~SBX_ONLY_DENIED;
	inode = peek(as(dentry, check->object.dentry), d_inode);
	if (how != USE_NAME)
		type = peek(inode, i_mode) & S_IFMT;
	if (more && type == S_IFREG && peek(inode, i_nlink) > 1)
		more |= SBX_RIGHT_SHARE;
	if (type == S_IFCHR) {
		if (how == USE_CONTENT && is_ordinary_device(peek(inode, i_rdev)))
			return 0;
		if (peek(inode, i_sb, s_dev) == check->binding.devices[SBX_FS_PTS])
			return 0;
	}
	if (peek(as(mount, check->object.mount), mnt.mnt_flags) & MOUNT_INTERNAL)
		return judge_nameless(check, wanted);
	/*
	 * overlayfs repeats the call on the layer's file. The call on the overlay was judged
	 * already.
	 */
	if ((__u64)peek(as(mount, check->object.mount), mnt_ns) == MOUNT_NS_PRIVATE &&
	    credentials_overridden())
		return 0;

	failure = path_resolve(check);
	reason = floor_reason(check, wanted, type);
	if (reason)
		return audit_denial(check, reason, wanted);
	if (failure == SBX_REASON_UNREACHABLE && how == USE_CONTENT && is_held_open(check, wanted))
		return 0;
	if (failure)
		return audit_denial(check, failure, wanted);
	return judge_rights(check, wanted, type == S_IFCHR, more);
}
