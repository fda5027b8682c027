// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Making, removing and moving names. */
#include "fastpath.h"

static __always_inline __u32 type_of(const struct dentry *dentry)
{
	/* A name that does not exist has no inode, and reads as 0. */
	return peek(dentry, d_inode, i_mode) & S_IFMT;
}

/* The rights, besides WRITE and NAME, to remove a file of that type and to give one a name. */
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

struct standing {
	__u32 rights;
	__u32 subtree;
};

static __always_inline struct standing standing_from(__u32 granted, __u32 denied, __u32 subtree)
{
	return (struct standing){ granted & ~denied & SBX_MOVING_RIGHTS, subtree };
}

static __always_inline struct standing standing_of(const struct check *check)
{
	return standing_from(check->granted, check->denied, check->subtree);
}

static __always_inline bool may_move(__u32 type, struct standing from, struct standing to)
{
	return !(to.rights & ~from.rights) && (type != S_IFDIR || from.subtree == to.subtree);
}

/* What the fast path knows of the file system on which names change. */
struct ground {
	__u64 mnt;
	__u32 table;
	__u32 granted; /* by the floor */
};

/* Returns false where the floor has more to say than a grant. */
__noinline int tree_find_ground(struct ground *ground, __u64 mnt)
{
	const struct sbx_binding *binding = fastpath_binding();
	const struct super_block *sb = peek(as(vfsmount, mnt), mnt_sb);
	__u32 magic = peek(sb, s_magic);

	if (!ground || !binding || magic == PROC_SUPER_MAGIC || sbx_is_kernel_fs(magic))
		return false;
	ground->mnt = mnt;
	ground->table = READ_ONCE(binding->table);
	ground->granted = floor_grant(binding, peek(sb, s_dev));
	return true;
}

/* The fast path's judge_name(). Sets STANDING if it returns true. */
static __always_inline bool ground_allows(const struct ground *ground, const struct dentry *dentry,
					  __u32 rights, struct standing *standing)
{
	const struct sbx_verdict *verdict =
		fastpath_match(ground->table, ground->mnt, (__u64)dentry);
	__u32 granted;

	if (!verdict)
		return false;
	rights |= SBX_RIGHT_WRITE | SBX_RIGHT_NAME;
	granted = verdict->granted | ground->granted;
	*standing = standing_from(granted, verdict->denied, verdict->subtree);
	return !(rights & (verdict->denied | ~(granted | SBX_ONLY_DENIED)));
}

static __always_inline bool name_is_plainly_allowed(const struct path *dir,
						    const struct dentry *dentry, __u32 rights)
{
	struct ground ground = { 0 };
	struct standing standing;

	return tree_find_ground(&ground, (__u64)peek(dir, mnt)) &&
	       ground_allows(&ground, dentry, rights, &standing);
}

static __always_inline int judge_name(struct check *check, const struct path *dir,
				      const struct dentry *dentry, __u32 rights)
{
	check_name(check, SBX_OP_WRITE, dir, dentry);
	return path_judge(check, SBX_RIGHT_WRITE | SBX_RIGHT_NAME | rights, USE_NAME);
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
	if (ret || task_is_outside() || name_is_plainly_allowed(dir, dentry, naming(S_IFREG)))
		return hook_result(ret);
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
	if (ret || task_is_outside() ||
	    name_is_plainly_allowed(dir, dentry, removing(type_of(dentry))))
		return hook_result(ret);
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

struct move {
	__u32 old_type;
	__u32 new_type;
	bool exchange;
};

static __always_inline __u32 rights_at_new(const struct move *move)
{
	return naming(move->old_type) | removing(move->new_type);
}

/* A whiteout takes the old name, which is judged as a write in any case. */
static __always_inline __u32 rights_at_old(const struct move *move)
{
	return removing(move->old_type) | (move->exchange ? naming(move->new_type) : 0);
}

static __always_inline bool may_rename(const struct move *move, struct standing from,
				       struct standing to)
{
	return may_move(move->old_type, from, to) &&
	       (!move->exchange || may_move(move->new_type, to, from));
}

/* The kernel has made sure that both names are on the same mount. */
static __always_inline bool rename_is_plainly_allowed(const struct path *dir,
						      const struct dentry *old,
						      const struct dentry *new,
						      const struct move *move)
{
	struct ground ground = { 0 };
	struct standing from, to;

	return tree_find_ground(&ground, (__u64)peek(dir, mnt)) &&
	       ground_allows(&ground, new, rights_at_new(move), &to) &&
	       ground_allows(&ground, old, rights_at_old(move), &from) &&
	       may_rename(move, from, to);
}

static __always_inline int judge_rename(struct check *check, const struct path *dir,
					const struct dentry *old, const struct dentry *new,
					const struct move *move)
{
	struct standing from, to;
	int ret;

	ret = judge_name(check, dir, new, rights_at_new(move));
	if (ret)
		return ret;
	to = standing_of(check);
	ret = judge_name(check, dir, old, rights_at_old(move));
	if (ret)
		return ret;
	from = standing_of(check);
	if (!may_rename(move, from, to))
		return audit_denial(check, SBX_REASON_MOVE, from.rights ^ to.rights);
	return 0;
}

SEC("lsm/path_rename")
int BPF_PROG(sbx_path_rename, const struct path *old_dir, struct dentry *old,
	     const struct path *new_dir, struct dentry *new, unsigned int flags, int ret)
{
	struct move move;

	if (ret || task_is_outside())
		return hook_result(ret);
	move = (struct move){ type_of(old), type_of(new), flags & RENAME_EXCHANGE };
	if (rename_is_plainly_allowed(old_dir, old, new, &move))
		return 0;
	return checked(0, judge_rename(check, old_dir, old, new, &move));
}
