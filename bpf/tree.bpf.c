// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Making, removing and moving names. */
#include "check.h"

static __always_inline __u32 type_of(const struct dentry *dentry)
{
	/* A name that does not exist has no inode, and reads as 0. */
	return peek(dentry, d_inode, i_mode) & S_IFMT;
}

/* The rights, besides WRITE, needed to remove a file of that type and to give one a name. */
static __always_inline __u32 removing(__u32 type)
{
	return type == S_IFLNK ? SBX_RIGHT_SYMLINK : 0;
}

static __always_inline __u32 naming(__u32 type)
{
	if (type == S_IFLNK)
		return SBX_RIGHT_SYMLINK | SBX_RIGHT_FILL | SBX_RIGHT_POINT;
	return type == S_IFDIR ? 0 : SBX_RIGHT_FILL;
}

static __always_inline int judge_name(struct check *check, const struct path *dir,
				      const struct dentry *dentry, __u32 rights)
{
	check_name(check, SBX_OP_WRITE, dir, dentry);
	return path_judge(check, SBX_RIGHT_WRITE | rights, USE_NAME);
}

static __always_inline int judge_creation(struct check *check, const struct path *dir,
					  const struct dentry *dentry)
{
	/* Nothing can be made in /proc, but O_CREAT asks before it looks: "> /dev/stdout". */
	if (peek(dir, dentry, d_sb, s_magic) == PROC_SUPER_MAGIC)
		return 0;
	return judge_name(check, dir, dentry, naming(S_IFREG));
}

SEC("lsm/path_mknod")
int BPF_PROG(sbx_path_mknod, const struct path *dir, struct dentry *dentry, umode_t mode,
	     unsigned int device, int ret)
{
	return checked(ret, judge_creation(check, dir, dentry));
}

SEC("lsm/path_mkdir")
int BPF_PROG(sbx_path_mkdir, const struct path *dir, struct dentry *dentry, umode_t mode, int ret)
{
	return checked(ret, judge_name(check, dir, dentry, 0));
}

SEC("lsm/path_rmdir")
int BPF_PROG(sbx_path_rmdir, const struct path *dir, struct dentry *dentry, int ret)
{
	return checked(ret, judge_name(check, dir, dentry, 0));
}

SEC("lsm/path_unlink")
int BPF_PROG(sbx_path_unlink, const struct path *dir, struct dentry *dentry, int ret)
{
	return checked(ret, judge_name(check, dir, dentry, removing(type_of(dentry))));
}

static __always_inline __u32 linking_to(const char *target)
{
	char start[sizeof(SBX_TRIAL_LINK)] = { 0 };
	char differs = 0;

	bpf_probe_read_kernel(start, sizeof(start), target);
	for (__u32 i = 0; i < sizeof(start); i++)
		differs |= start[i] ^ SBX_TRIAL_LINK[i];
	return differs ? naming(S_IFLNK) : naming(S_IFLNK) & ~SBX_RIGHT_POINT;
}

SEC("lsm/path_symlink")
int BPF_PROG(sbx_path_symlink, const struct path *dir, struct dentry *dentry, const char *target,
	     int ret)
{
	return checked(ret, judge_name(check, dir, dentry, linking_to(target)));
}

struct standing {
	__u32 rights;
	__u32 subtree;
};

static __always_inline struct standing standing_of(const struct check *check)
{
	return (struct standing){ check->granted & ~check->denied & SBX_MOVING_RIGHTS,
				  check->subtree };
}

static __always_inline bool may_move(__u32 type, struct standing from, struct standing to)
{
	return !(to.rights & ~from.rights) && (type != S_IFDIR || from.subtree == to.subtree);
}

static __always_inline int judge_link(struct check *check, const struct dentry *old,
				      const struct path *dir, const struct dentry *new)
{
	int ret = judge_name(check, dir, new, naming(type_of(old)));
	struct standing to = standing_of(check);
	__u32 failure;

	if (ret)
		return ret;
	/* The kernel has made sure that both are on the same mount. */
	check->object.dentry = (__u64)old;
	failure = path_resolve(check);
	if (failure)
		return audit_denial(check, failure, SBX_RIGHT_WRITE);
	if (!may_move(S_IFREG, standing_of(check), to))
		return audit_denial(check, SBX_REASON_MOVE, to.rights & ~standing_of(check).rights);
	return 0;
}

SEC("lsm/path_link")
int BPF_PROG(sbx_path_link, struct dentry *old, const struct path *dir, struct dentry *new, int ret)
{
	return checked(ret, judge_link(check, old, dir, new));
}

/* A whiteout takes the old name, which is judged as a write in any case. */
static __always_inline int judge_rename(struct check *check, const struct path *dir,
					const struct dentry *old, const struct dentry *new,
					bool exchange)
{
	__u32 old_type = type_of(old);
	__u32 new_type = type_of(new);
	struct standing from, to;
	int ret;

	ret = judge_name(check, dir, new, naming(old_type) | removing(new_type));
	if (ret)
		return ret;
	to = standing_of(check);
	ret = judge_name(check, dir, old, removing(old_type) | (exchange ? naming(new_type) : 0));
	if (ret)
		return ret;
	from = standing_of(check);
	if (!may_move(old_type, from, to) || (exchange && !may_move(new_type, to, from)))
		return audit_denial(check, SBX_REASON_MOVE, from.rights ^ to.rights);
	return 0;
}

SEC("lsm/path_rename")
int BPF_PROG(sbx_path_rename, const struct path *old_dir, struct dentry *old,
	     const struct path *new_dir, struct dentry *new, unsigned int flags, int ret)
{
	return checked(ret, judge_rename(check, old_dir, old, new, flags & RENAME_EXCHANGE));
}
