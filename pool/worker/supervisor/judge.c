// SPDX-License-Identifier: MIT
#include "pool/worker/supervisor/judge.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/sysmacros.h>

#include <sbx_floor.h>

#include "base/path.h"
#include "pool/worker/supervisor/asking.h"
#include "pool/worker/supervisor/proc.h"
#include "pool/worker/supervisor/reports.h"
#include "rules/git/review.h"
#include "rules/table.h"

/* One use of the table, under a read lock that keeps it from being replaced. */
struct trial {
	struct call *call;
	enum sbx_op op;
	const uint32_t *table;
};

static struct trial trial_begin(struct call *call, enum sbx_op op)
{
	pthread_rwlock_rdlock(&supervisor.table_lock);
	return (struct trial){ call, op, supervisor.table };
}

static void trial_end(struct trial *trial)
{
	pthread_rwlock_unlock(&supervisor.table_lock);
}
#define auto_trial auto_cleanup(trial_end)

static uint32_t flags_of(const struct trial *trial)
{
	return ((const struct sbx_table_header *)trial->table)->flags;
}

uint32_t judge_flags(void)
{
	auto_trial struct trial trial = trial_begin(NULL, SBX_OP_OTHER);

	return flags_of(&trial);
}

static const char *rule_for(const struct trial *trial, const struct place *place,
			    enum sbx_reason reason, unsigned int rights)
{
	if (reason == SBX_REASON_PATH_RULE)
		return supervisor.rule_texts[table_blame(trial->table, place->path, place->size,
							 rights)]
			       ?: DENIAL_UNKNOWN_RULE;
	return reason == SBX_REASON_PATH_NO_GRANT ? denial_missing_grant(rights)
						  : denial_fixed_rule(reason);
}

static const char *target_for(const struct place *place, enum sbx_reason reason)
{
	switch (reason) {
	case SBX_REASON_PIPE:
		return "pipe";
	case SBX_REASON_MEMFD:
		return "memfd";
	case SBX_REASON_TOO_LONG:
		return "...";
	default:
		return place->path;
	}
}

static int deny(const struct trial *trial, const struct place *place, enum sbx_reason reason,
		unsigned int rights)
{
	struct denial denial = {
		.allowed = flags_of(trial) & SBX_TABLE_AUDIT && reason <= SBX_REASON_LAST_AUDITABLE,
		.op = denial_op_name(trial->op),
		.target = target_for(place, reason),
		.rule = rule_for(trial, place, reason, rights),
	};

	reports_add(trial->call, &denial);
	if (denial.allowed)
		return 0;
	return reason == SBX_REASON_MOVE ? -EXDEV : -EACCES;
}

static struct sbx_verdict verdict_for(const struct trial *trial, const struct place *place)
{
	struct sbx_verdict verdict = table_lookup(trial->table, place->path, place->size);

	for (int fs = 0; fs < SBX_FS_COUNT; fs++)
		if (supervisor.setting.devices[fs] &&
		    supervisor.setting.devices[fs] == place->device)
			verdict.granted |= SBX_RIGHT_READ | SBX_RIGHT_WRITE;
	return verdict;
}

static bool is_terminal(const struct place *place)
{
	return makedev(place->st.stx_dev_major, place->st.stx_dev_minor) ==
	       supervisor.setting.devices[SBX_FS_PTS];
}

bool judge_is_own_device(const struct place *place)
{
	return place_type(place) == S_IFCHR &&
	       (sbx_is_ordinary_device(place->st.stx_rdev_major, place->st.stx_rdev_minor) ||
		is_terminal(place));
}

static bool holds(int fd, const struct place *place, unsigned int wanted)
{
	int flags = fcntl(fd, F_GETFL), mode = flags & O_ACCMODE;
	struct stat st;

	if (flags < 0 || flags & O_PATH || fstat(fd, &st) < 0 || st.st_ino != place->st.stx_ino ||
	    st.st_dev != makedev(place->st.stx_dev_major, place->st.stx_dev_minor))
		return false;
	return mode == O_RDWR || (mode == O_RDONLY && wanted == SBX_RIGHT_READ) ||
	       (mode == O_WRONLY && wanted == SBX_RIGHT_WRITE);
}

int judge_find_held(struct call *call, const struct place *place, unsigned int wanted)
{
	if (wanted & ~(SBX_RIGHT_READ | SBX_RIGHT_WRITE))
		return -1;
	for (int number = 0; number < SBX_HELD_FDS; number++) {
		auto_close int fd = caller_fd(&call->caller, number);

		if (fd >= 0 && holds(fd, place, wanted))
			return take_fd(&fd);
	}
	return -1;
}

/* Stdio comes from the caller's mounts, so it has no path here. Reopening it gains nothing. */
static bool is_held_open(struct call *call, const struct place *place, unsigned int wanted)
{
	auto_close int fd = judge_find_held(call, place, wanted);

	return fd >= 0;
}

static enum sbx_reason floor_reason(const struct place *place, unsigned int wanted, mode_t type)
{
	if (type == S_IFBLK)
		return SBX_REASON_BLOCK_DEVICE;
	if (place->mount.magic == PROC_SUPER_MAGIC) {
		if (place->device != supervisor.setting.devices[SBX_FS_PROC])
			return SBX_REASON_FOREIGN_PROC;
		if (wanted & SBX_RIGHT_WRITE && !proc_owner(place->path))
			return SBX_REASON_KERNEL_FS;
	}
	if (wanted & SBX_RIGHT_WRITE && sbx_is_kernel_fs(place->mount.magic))
		return SBX_REASON_KERNEL_FS;
	return SBX_REASON_NONE;
}

/* Pipes, sockets and memfds have no name that a rule could match. */
static bool is_nameless(const struct place *place)
{
	return !place->mount.attached && place->dir_fd < 0 &&
	       ((place->size && place->path[0] != '/') || place->device == supervisor.memfd_device);
}

static int judge_nameless(const struct trial *trial, const struct place *place, unsigned int wanted)
{
	/* Other processes also write to a command's stdout pipe, so it must not read that. */
	if (place->mount.magic == PIPEFS_MAGIC && !is_held_open(trial->call, place, wanted))
		return deny(trial, place, SBX_REASON_PIPE, wanted);
	if (wanted & SBX_RIGHT_EXEC && flags_of(trial) & SBX_TABLE_EXEC_ALLOW)
		return deny(trial, place, SBX_REASON_MEMFD, SBX_RIGHT_EXEC);
	return 0;
}

/* The table forgets the grants below a deny, so the client checks that there is one. */
static bool is_protected(struct sbx_verdict verdict)
{
	return !(verdict.denied & SBX_RIGHT_READ) &&
	       verdict.denied & (SBX_RIGHT_WRITE | SBX_RIGHT_FILL);
}

/* Only a guard denies filling a name and not writing to it. */
static bool is_gits_own(const struct place *place, struct sbx_verdict verdict)
{
	return git_file_kind(place->path) != GIT_FILE_OTHER &&
	       (!(verdict.denied & SBX_RIGHT_WRITE) || strstr(place->path, "/.git/"));
}

static bool may_ask(const struct trial *trial, const struct place *place,
		    struct sbx_verdict verdict, unsigned int wanted)
{
	return trial->call->asking.is_possible && !supervisor.is_revised &&
	       !(flags_of(trial) & SBX_TABLE_AUDIT) && is_protected(verdict) &&
	       wanted & verdict.denied && !is_gits_own(place, verdict) &&
	       !(wanted & ~(SBX_RIGHT_READ | SBX_RIGHT_WRITE | SBX_BLAMED_AS_WRITE));
}

static int judge_rights(const struct trial *trial, const struct place *place, unsigned int wanted,
			bool device, unsigned int more)
{
	struct sbx_verdict verdict = verdict_for(trial, place);
	unsigned int named = (wanted & SBX_RIGHT_READ ? SBX_RIGHT_DEV_READ : 0) |
			     (wanted & SBX_RIGHT_WRITE ? SBX_RIGHT_DEV_WRITE : 0);

	if (device && named & ~verdict.granted)
		return deny(trial, place, SBX_REASON_DEVICE, wanted);
	if (may_ask(trial, place, verdict, wanted | more))
		return asking_consult(trial->call, place->path,
				      rule_for(trial, place, SBX_REASON_PATH_RULE,
					       wanted & verdict.denied ?: SBX_RIGHT_FILL));
	if (wanted & verdict.denied)
		return deny(trial, place, SBX_REASON_PATH_RULE, wanted & verdict.denied);
	if (wanted & ~verdict.granted)
		return deny(trial, place, SBX_REASON_PATH_NO_GRANT, wanted & ~verdict.granted);
	more &= verdict.denied;
	if (more & SBX_BLAMED_AS_WRITE)
		return deny(trial, place, SBX_REASON_PATH_RULE, more & SBX_BLAMED_AS_WRITE);
	if (more)
		return deny(trial, place, SBX_REASON_PATH_NO_GRANT, more);
	return 0;
}

static int judge_located(const struct trial *trial, const struct place *place, unsigned int wanted,
			 enum use use)
{
	mode_t type = use == USE_NAME ? 0 : place_type(place);
	unsigned int more = wanted & SBX_ONLY_DENIED;
	enum sbx_reason reason;

	wanted &= ~SBX_ONLY_DENIED;
	if (more && type == S_IFREG && place->st.stx_nlink > 1)
		more |= SBX_RIGHT_SHARE;
	if (is_nameless(place))
		return judge_nameless(trial, place, wanted);
	reason = floor_reason(place, wanted, type);
	if (reason)
		return deny(trial, place, reason, wanted);
	if (place->failure == SBX_REASON_UNREACHABLE && use == USE_CONTENT &&
	    is_held_open(trial->call, place, wanted))
		return 0;
	if (place->failure)
		return deny(trial, place, place->failure, wanted);
	return judge_rights(trial, place, wanted, type == S_IFCHR, more);
}

int judge(struct call *call, struct place *place, enum sbx_op op, unsigned int wanted, enum use use)
{
	if (use != USE_NAME && judge_is_own_device(place) &&
	    (use == USE_CONTENT || is_terminal(place)))
		return 0;
	place_locate(call, place, use == USE_NAME);
	if (place->device == supervisor.setting.devices[SBX_FS_PROC] &&
	    !proc_may_open(call, place->path, wanted & SBX_RIGHT_WRITE))
		return -EACCES;

	auto_trial struct trial trial = trial_begin(call, op);

	return judge_located(&trial, place, wanted, use) ?: asking_confirm(call);
}

/* The rights needed to remove a file of that type, and to give one a name. */
static unsigned int removing(mode_t type)
{
	return SBX_RIGHT_WRITE | SBX_RIGHT_NAME | (type == S_IFLNK ? SBX_RIGHT_SYMLINK : 0);
}

static unsigned int naming(mode_t type)
{
	return removing(type) | (type == S_IFDIR ? 0 : SBX_RIGHT_FILL) |
	       (type == S_IFLNK ? SBX_RIGHT_POINT : 0);
}

int judge_creation(struct call *call, struct place *place, mode_t type)
{
	return judge(call, place, SBX_OP_WRITE, naming(type), USE_NAME);
}

int judge_symlink(struct call *call, struct place *place, const char *target)
{
	unsigned int spared = strcmp(target, SBX_TRIAL_LINK) ? 0 : SBX_RIGHT_POINT;

	return judge(call, place, SBX_OP_WRITE, naming(S_IFLNK) & ~spared, USE_NAME);
}

int judge_removal(struct call *call, struct place *place, mode_t type)
{
	return judge(call, place, SBX_OP_WRITE, removing(type), USE_NAME);
}

unsigned int judge_rights_at(const char *path)
{
	auto_trial struct trial trial = trial_begin(NULL, SBX_OP_OTHER);
	struct sbx_verdict verdict = table_lookup(trial.table, path, strlen(path));

	return verdict.granted & ~verdict.denied;
}

bool judge_is_guarded(struct call *call, struct place *place)
{
	place_locate(call, place, true);

	auto_trial struct trial trial = trial_begin(call, SBX_OP_WRITE);
	struct sbx_verdict verdict = verdict_for(&trial, place);

	return !place->failure && !(flags_of(&trial) & SBX_TABLE_AUDIT) &&
	       !floor_reason(place, SBX_RIGHT_WRITE, 0) &&
	       (verdict.denied & SBX_BLAMED_AS_WRITE) == SBX_RIGHT_FILL &&
	       verdict.granted & ~verdict.denied & SBX_RIGHT_WRITE;
}

bool judge_is_protected(struct call *call, struct place *place, bool by_name)
{
	place_locate(call, place, by_name);

	auto_trial struct trial trial = trial_begin(call, SBX_OP_WRITE);

	return !place->failure && is_protected(verdict_for(&trial, place));
}

static unsigned int moving_rights(struct sbx_verdict verdict)
{
	return verdict.granted & ~verdict.denied & SBX_MOVING_RIGHTS;
}

static bool may_move(mode_t type, struct sbx_verdict from, struct sbx_verdict to)
{
	return !(moving_rights(to) & ~moving_rights(from)) &&
	       (type != S_IFDIR || from.subtree == to.subtree);
}

int judge_link(struct call *call, struct place *old, struct place *new)
{
	place_locate(call, old, false);
	place_locate(call, new, true);
	if (places_are_apart(old, new))
		return -EXDEV;

	auto_trial struct trial trial = trial_begin(call, SBX_OP_WRITE);
	int ret = judge_located(&trial, new, naming(place_type(old)), USE_NAME);

	if (ret)
		return ret;
	if (old->failure)
		return deny(&trial, old, old->failure, SBX_RIGHT_WRITE);
	if (!may_move(S_IFREG, verdict_for(&trial, old), verdict_for(&trial, new)))
		return deny(&trial, old, SBX_REASON_MOVE, 0);
	return 0;
}

bool judge_needs_types(struct call *call, struct place *old, struct place *new)
{
	place_locate(call, old, true);
	place_locate(call, new, true);

	auto_trial struct trial trial = trial_begin(call, SBX_OP_WRITE);
	struct sbx_verdict from = verdict_for(&trial, old), to = verdict_for(&trial, new);

	return from.subtree != to.subtree ||
	       (from.denied | to.denied) & (SBX_RIGHT_SYMLINK | SBX_RIGHT_POINT);
}

int judge_rename(struct call *call, struct place *old, struct place *new, bool exchange)
{
	auto_trial struct trial trial = trial_begin(call, SBX_OP_WRITE);
	mode_t old_type = place_type(old), new_type = place_type(new);
	struct sbx_verdict from = verdict_for(&trial, old), to = verdict_for(&trial, new);
	int ret = judge_located(&trial, new, naming(old_type) | removing(new_type), USE_NAME);

	if (!ret)
		ret = judge_located(&trial, old,
				    removing(old_type) | (exchange ? naming(new_type) : 0),
				    USE_NAME);
	if (ret)
		return ret;
	if (!may_move(place_type(old), from, to) ||
	    (exchange && !may_move(place_type(new), to, from)))
		ret = deny(&trial, old, SBX_REASON_MOVE, 0);
	return ret ?: asking_confirm(call);
}

void judge_blocked(struct call *call, struct place *place, enum sbx_op op, unsigned int wanted)
{
	struct statx st;

	if (place->dir_fd < 0 || statx(place->dir_fd, "", AT_EMPTY_PATH, STATX_MODE, &st) < 0 ||
	    !(st.stx_attributes & STATX_ATTR_MOUNT_ROOT) || st.stx_mode & 0777)
		return;
	close_fd(&place->fd);
	place_locate(call, place, true);
	path_normalise(place->path);
	place->size = strlen(place->path);

	auto_trial struct trial trial = trial_begin(call, op);

	if (!place->failure && !(flags_of(&trial) & SBX_TABLE_AUDIT) &&
	    verdict_for(&trial, place).denied & wanted)
		deny(&trial, place, SBX_REASON_PATH_RULE, wanted);
}

static bool is_grant(const struct sbx_net_rule *rule)
{
	return rule && rule->kind != SBX_NET_DENY;
}

bool judge_may_connect(const struct in6_addr *address, uint16_t port)
{
	auto_trial struct trial trial = trial_begin(NULL, SBX_OP_CONNECT);

	return is_grant(table_find_net_rule(trial.table, false, address, port));
}

int judge_address(struct call *call, enum sbx_op op, const struct in6_addr *address, uint16_t port)
{
	auto_trial struct trial trial = trial_begin(call, op);
	const struct sbx_net_rule *rule =
		table_find_net_rule(trial.table, op == SBX_OP_LISTEN, address, port);
	char target[DENIAL_ADDRESS_SIZE];
	struct denial denial = { .allowed = flags_of(&trial) & SBX_TABLE_AUDIT,
				 .op = denial_op_name(op),
				 .target = target };

	if (is_grant(rule))
		return 0;
	denial_address(target, address, port);
	denial.rule = rule ? supervisor.rule_texts[rule->rule] ?: DENIAL_UNKNOWN_RULE
			   : denial_missing_address(op);
	reports_add(call, &denial);
	return denial.allowed ? 0 : -EACCES;
}

int judge_unix_bind(struct call *call)
{
	const uint32_t flags = judge_flags();
	struct denial denial = { .allowed = flags & SBX_TABLE_AUDIT,
				 .op = denial_op_name(SBX_OP_LISTEN),
				 .target = DENIAL_OWN_SOCKET,
				 .rule = DENIAL_OWN_SOCKETS_RULE };

	if (!(flags & SBX_TABLE_NO_SOCKETS))
		return 0;
	reports_add(call, &denial);
	return denial.allowed ? 0 : -EACCES;
}
