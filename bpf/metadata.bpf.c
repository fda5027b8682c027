// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Changing or inspecting a file without opening it for that. The agent loads a hook only if the
 * kernel has it, and of two programs for one hook the one with the right number of arguments.
 */
#include "check.h"

#define ATTR_MODE (1U << 0)
#define ATTR_UID (1U << 1)
#define ATTR_GID (1U << 2)
#define ATTR_SIZE (1U << 3)
#define ATTR_ATIME (1U << 4)
#define ATTR_MTIME (1U << 5)
#define ATTR_TOUCH (1U << 17)

#define IOCTL_TYPE(command) ((command) >> 8 & 0xff)
#define IOCTL_ONLY_READS(command) ((command) >> 30 == 2)
#define FIGETBSZ 2
#define FS_IOC_FIEMAP 0xc020660bU
#define FS_IOC_MEASURE_VERITY 0xc0046686U

static __always_inline int judge_change(struct check *check, const struct path *path, __u32 how)
{
	check_object(check, SBX_OP_WRITE, path);
	return path_judge(check, SBX_RIGHT_WRITE, how);
}

static __always_inline int judge_truncation(struct check *check, const struct path *path)
{
	check_object(check, SBX_OP_WRITE, path);
	return path_judge(check, SBX_RIGHT_WRITE | SBX_RIGHT_FILL, USE_CONTENT);
}

SEC("lsm/path_truncate")
int BPF_PROG(sbx_path_truncate, const struct path *path, int ret)
{
	return checked(ret, judge_truncation(check, path));
}

SEC("lsm/file_truncate")
int BPF_PROG(sbx_file_truncate, struct file *file, int ret)
{
	return checked(ret, judge_truncation(check, &file->f_path));
}

SEC("lsm/path_chmod")
int BPF_PROG(sbx_path_chmod, const struct path *path, umode_t mode, int ret)
{
	return checked(ret, judge_change(check, path, USE_METADATA));
}

/* The IDs are structs passed by value, which older verifiers do not let a program read. */
SEC("lsm/path_chown")
int sbx_path_chown(__u64 *args)
{
	return checked((int)args[3], judge_change(check, as(path, args[0]), USE_METADATA));
}

static __always_inline int judge_watch(struct check *check, const struct path *path)
{
	check_object(check, SBX_OP_READ, path);
	return path_judge(check, SBX_RIGHT_READ, USE_CONTENT);
}

SEC("lsm/path_notify")
int BPF_PROG(sbx_path_notify, const struct path *path, __u64 mask, unsigned int type, int ret)
{
	return checked(ret, judge_watch(check, path));
}

/* File systems change flags, versions and more through descriptors that are open for reading. */
static __always_inline bool ioctl_may_write(const struct file *file, __u32 command)
{
	__u32 type = file->f_inode->i_mode & S_IFMT;

	return (type == S_IFREG || type == S_IFDIR) && IOCTL_TYPE(command) != 'T' &&
	       !IOCTL_ONLY_READS(command) && command != FIGETBSZ && command != FS_IOC_FIEMAP &&
	       command != FS_IOC_MEASURE_VERITY;
}

SEC("lsm/file_ioctl")
int BPF_PROG(sbx_file_ioctl, struct file *file, unsigned int command, unsigned long arg, int ret)
{
	if (!ioctl_may_write(file, command))
		return hook_result(ret);
	return checked(ret, judge_change(check, &file->f_path, USE_CONTENT));
}

static __always_inline int judge_inode(struct check *check, const struct dentry *dentry,
				       __u32 wanted, __u32 how)
{
	__u32 failure;

	/* overlayfs repeats the call on a layer. Pipes and memfds have no path. */
	if (credentials_overridden() || peek(dentry, d_sb, s_flags) & SB_KERNMOUNT)
		return 0;
	check->event.op = wanted & SBX_RIGHT_WRITE ? SBX_OP_WRITE : SBX_OP_READ;
	check->object.dentry = (__u64)dentry;
	failure = alias_choose(check, wanted);
	return failure ? audit_denial(check, failure, wanted) : path_judge(check, wanted, how);
}

static __always_inline int check_inode_change(int ret, const struct dentry *dentry)
{
	return checked(ret, judge_inode(check, dentry, SBX_RIGHT_WRITE, USE_METADATA));
}

/* Only utimes() gets here without having passed a hook that knows the mount. */
static __always_inline int check_times(int ret, const struct dentry *dentry, __u32 valid)
{
	if (!(valid & (ATTR_ATIME | ATTR_MTIME)) ||
	    valid & (ATTR_MODE | ATTR_UID | ATTR_GID | ATTR_SIZE))
		return hook_result(ret);
	return checked(ret, judge_inode(check, dentry, SBX_RIGHT_WRITE,
					valid & ATTR_TOUCH ? USE_CONTENT : USE_METADATA));
}

SEC("lsm/inode_setattr")
int BPF_PROG(sbx_inode_setattr_2, struct dentry *dentry, struct iattr *attr, int ret)
{
	return check_times(ret, dentry, attr->ia_valid);
}

SEC("lsm/inode_setattr")
int BPF_PROG(sbx_inode_setattr_3, void *idmap, struct dentry *dentry, struct iattr *attr, int ret)
{
	return check_times(ret, dentry, attr->ia_valid);
}

SEC("lsm/inode_setxattr")
int BPF_PROG(sbx_inode_setxattr, void *idmap, struct dentry *dentry, const char *name,
	     const void *value, size_t size, int flags, int ret)
{
	return check_inode_change(ret, dentry);
}

SEC("lsm/inode_removexattr")
int BPF_PROG(sbx_inode_removexattr, void *idmap, struct dentry *dentry, const char *name, int ret)
{
	return check_inode_change(ret, dentry);
}

SEC("lsm/inode_set_acl")
int BPF_PROG(sbx_inode_set_acl, void *idmap, struct dentry *dentry, const char *name, void *acl,
	     int ret)
{
	return check_inode_change(ret, dentry);
}

SEC("lsm/inode_remove_acl")
int BPF_PROG(sbx_inode_remove_acl, void *idmap, struct dentry *dentry, const char *name, int ret)
{
	return check_inode_change(ret, dentry);
}

SEC("lsm/inode_file_setattr")
int BPF_PROG(sbx_inode_file_setattr, struct dentry *dentry, void *attr, int ret)
{
	return check_inode_change(ret, dentry);
}

/* User attributes are content. The others are labels and ACLs, which `ls -l` shows like stat. */
static __always_inline bool is_user_attribute(const char *name)
{
	char start[5] = { 0 };

	bpf_probe_read_kernel(start, sizeof(start), name);
	return start[0] == 'u' && start[1] == 's' && start[2] == 'e' && start[3] == 'r' &&
	       start[4] == '.';
}

SEC("lsm/inode_getxattr")
int BPF_PROG(sbx_inode_getxattr, struct dentry *dentry, const char *name, int ret)
{
	if (task_is_outside() || !is_user_attribute(name))
		return hook_result(ret);
	return checked(ret, judge_inode(check, dentry, SBX_RIGHT_READ, USE_CONTENT));
}
