// SPDX-License-Identifier: MIT
/* Making, removing and moving names. */
#include <fcntl.h>
#include <stdio.h>

#include "pool/worker/supervisor/handlers.h"

static pthread_rwlock_t *lock_names(bool alone)
{
	if (alone)
		pthread_rwlock_wrlock(&supervisor.names_lock);
	else
		pthread_rwlock_rdlock(&supervisor.names_lock);
	return &supervisor.names_lock;
}
DEFINE_CLEANUP(pthread_rwlock_t *, pthread_rwlock_unlock)
#define auto_unlock auto_cleanup(pthread_rwlock_unlock_ptr)

static int find_new_name(struct call *call, struct place *place, int index)
{
	int ret = find_argument(call, place, index, FIND_NAME, SBX_OP_WRITE);

	return !ret && (place_type(place) || place_is_dots(place)) ? -EEXIST : ret;
}

static int prepare_creation(struct call *call, struct place *place, bool symlink)
{
	return find_new_name(call, place, 0) ?: judge_name(call, place, symlink);
}

long serve_mkdir(struct call *call)
{
	PLACE(place);
	int ret = prepare_creation(call, &place, false) ?: caller_adopt_umask(&call->caller);
	auto_unlock pthread_rwlock_t *lock = lock_names(false);

	return ret ?: result_of(mkdirat(place.dir_fd, place.name, (mode_t)call_rest(call, 0)));
}

long serve_mknod(struct call *call)
{
	PLACE(place);
	int ret = prepare_creation(call, &place, false) ?: caller_adopt_umask(&call->caller);

	return ret
		       ?: result_of(mknodat(place.dir_fd, place.name, (mode_t)call_rest(call, 0),
					    (uint32_t)call_rest(call, 1)));
}

long serve_symlink(struct call *call)
{
	PLACE(place);
	char target[PATH_MAX];
	int ret = caller_read_text(&call->caller, call_rest(call, 0), target, sizeof(target));

	if (ret || !*target)
		return ret ?: -ENOENT;
	ret = prepare_creation(call, &place, true);

	auto_unlock pthread_rwlock_t *lock = lock_names(false);

	return ret ?: result_of(symlinkat(target, place.dir_fd, place.name));
}

/* Where the rules for a symlink differ, no command can make one, so the type cannot be swapped. */
long serve_unlink(struct call *call)
{
	PLACE(place);
	int flags = call_flags(call);
	int ret = flags & ~AT_REMOVEDIR ? -EINVAL
					: find_argument(call, &place, 0, FIND_NAME, SBX_OP_WRITE);

	if (!ret && !place_is_dots(&place)) {
		if (!place_type(&place))
			return -ENOENT;
		ret = judge_name(call, &place,
				 place_type(&place) == S_IFLNK && !(flags & AT_REMOVEDIR));
	}
	return ret ?: result_of(unlinkat(place.dir_fd, place.name, flags));
}

long serve_link(struct call *call)
{
	PLACE(old);
	PLACE(new);
	int flags = call_flags(call);
	char name[FD_NAME_SIZE];
	int ret;

	if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	ret = find_file(call, &old, flags | (flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW),
			SBX_OP_WRITE);
	ret = ret ?: find_new_name(call, &new, 1);
	ret = ret ?: judge_link(call, &old, &new);

	auto_unlock pthread_rwlock_t *lock = lock_names(false);

	return ret
		       ?: result_of(linkat(call->fds_fd, fd_name(name, old.fd), new.dir_fd,
					   new.name, AT_SYMLINK_FOLLOW));
}

/* What the kernel would answer before it asks a security module. */
static int check_rename(const struct place *old, const struct place *new, unsigned int flags)
{
	if (old->mount.id != new->mount.id)
		return -EXDEV;
	if (place_is_dots(old))
		return -EBUSY;
	if (place_is_dots(new))
		return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
	if (!place_type(old) || (flags & RENAME_EXCHANGE && !place_type(new)))
		return -ENOENT;
	return flags & RENAME_NOREPLACE && place_type(new) ? -EEXIST : 0;
}

long serve_rename(struct call *call)
{
	PLACE(old);
	PLACE(new);
	auto_unlock pthread_rwlock_t *lock = NULL;
	unsigned int flags = call_flags(call);
	bool by_types;
	int ret;

	if (flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE | RENAME_WHITEOUT) ||
	    (flags & RENAME_EXCHANGE && flags != RENAME_EXCHANGE))
		return -EINVAL;
	ret = find_argument(call, &old, 0, FIND_NAME, SBX_OP_WRITE);
	ret = ret ?: find_argument(call, &new, 1, FIND_NAME, SBX_OP_WRITE);
	if (ret)
		return ret;
	by_types = judge_needs_types(call, &old, &new);
	lock = lock_names(by_types);
	if (by_types)
		ret = place_look(&old) ?: place_look(&new);
	ret = ret ?: check_rename(&old, &new, flags);
	ret = ret ?: judge_rename(call, &old, &new, flags & RENAME_EXCHANGE);
	return ret ?: result_of(renameat2(old.dir_fd, old.name, new.dir_fd, new.name, flags));
}
