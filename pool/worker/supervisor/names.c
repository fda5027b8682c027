// SPDX-License-Identifier: MIT
/* Making, removing and moving names. */
#include <fcntl.h>
#include <stdio.h>

#include "base/path.h"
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

static int find_new_name(struct call *call, struct place *place, int index, mode_t type)
{
	int ret = find_argument(call, place, index, FIND_NAME, SBX_OP_WRITE);

	if (ret || place_type(place) || place_is_dots(place))
		return ret ?: -EEXIST;
	return type != S_IFDIR && place_has_slash(place) ? -ENOENT : 0;
}

static int prepare_creation(struct call *call, struct place *place, mode_t type)
{
	return find_new_name(call, place, 0, type) ?: judge_creation(call, place, type);
}

long serve_mkdir(struct call *call)
{
	PLACE(place);
	int ret = prepare_creation(call, &place, S_IFDIR) ?: caller_adopt_umask(&call->caller);
	auto_unlock pthread_rwlock_t *lock = lock_names(false);

	return ret ?: result_of(mkdirat(place.dir_fd, place.name, (mode_t)call_rest(call, 0)));
}

long serve_mknod(struct call *call)
{
	PLACE(place);
	int ret = prepare_creation(call, &place, S_IFREG) ?: caller_adopt_umask(&call->caller);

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
	ret = find_new_name(call, &place, 0, S_IFLNK) ?: judge_symlink(call, &place, target);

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
		if (!(flags & AT_REMOVEDIR) && place_has_slash(&place))
			return place_type(&place) == S_IFDIR ? -EISDIR : -ENOTDIR;
		ret = judge_removal(call, &place,
				    flags & AT_REMOVEDIR ? S_IFDIR : place_type(&place));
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
	ret = ret ?: find_new_name(call, &new, 1, S_IFREG);
	ret = ret ?: judge_link(call, &old, &new);

	auto_unlock pthread_rwlock_t *lock = lock_names(false);

	return ret
		       ?: result_of(linkat(call->fds_fd, fd_name(name, old.fd), new.dir_fd,
					   new.name, AT_SYMLINK_FOLLOW));
}

static bool lies_below(const struct place *place, const struct place *top)
{
	return !place->failure && !top->failure && place->size > top->size &&
	       path_is_within(place->path, top->path);
}

/* What the kernel would answer before it asks a security module. */
static int check_rename(const struct place *old, const struct place *new, unsigned int flags)
{
	bool exchange = flags & RENAME_EXCHANGE;

	if (places_are_apart(old, new))
		return -EXDEV;
	if (place_is_dots(old))
		return -EBUSY;
	if (place_is_dots(new))
		return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
	if (!place_type(old) || (exchange && !place_type(new)))
		return -ENOENT;
	if (flags & RENAME_NOREPLACE && place_type(new))
		return -EEXIST;
	if ((place_has_slash(old) && place_type(old) != S_IFDIR) ||
	    (place_has_slash(new) && place_type(exchange ? new : old) != S_IFDIR))
		return -ENOTDIR;
	if (lies_below(new, old))
		return -EINVAL;
	if (lies_below(old, new))
		return exchange ? -EINVAL : -ENOTEMPTY;
	return 0;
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
	by_types = judge_needs_types(call, &old, &new) || move_takes_rename(&old, &new, flags);
	lock = lock_names(by_types);
	if (by_types)
		ret = place_look(&old) ?: place_look(&new);
	ret = ret ?: check_rename(&old, &new, flags);
	if (!ret && review_takes_rename(call, &old, &new, flags))
		return review_rename(call, &old, &new);
	ret = ret ?: judge_rename(call, &old, &new, flags & RENAME_EXCHANGE);
	if (!ret && call->asking.is_answered)
		return move_by_copy(&old, &new, flags);
	if (!ret && move_takes_rename(&old, &new, flags))
		return move_rename(&old, &new, flags);
	return ret ?: result_of(renameat2(old.dir_fd, old.name, new.dir_fd, new.name, flags));
}

/* The LSM would allow its rename, and overlayfs then refuse it. */
static bool is_folder_in_overlay(struct call *call)
{
	unsigned int dir = call->shape->at[0].dir;
	char path[PATH_MAX];
	PLACE(place);

	return supervisor.flags & (SPEC_OVERLAY | SPEC_IMAGE) &&
	       !caller_read_text(&call->caller, call_argument(call, call->shape->at[0].path), path,
				 sizeof(path)) &&
	       !place_find(call, &place, dir ? (int)call_argument(call, dir) : AT_FDCWD, path,
			   FIND_NAME, 0) &&
	       place_type(&place) == S_IFDIR;
}

long serve_reviewed_rename(struct call *call)
{
	PLACE(old);
	PLACE(new);

	if (is_folder_in_overlay(call))
		return serve_rename(call);
	return review_find(call, &new, 1, FIND_NAME) &&
			       !find_argument(call, &old, 0, FIND_NAME, SBX_OP_WRITE) &&
			       review_takes_rename(call, &old, &new, call_flags(call))
		       ? review_rename(call, &old, &new)
		       : CALL_CONTINUE;
}
