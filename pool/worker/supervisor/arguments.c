// SPDX-License-Identifier: MIT
/* From a call's arguments to the places that they name. */
#include <fcntl.h>

#include "pool/worker/supervisor/handlers.h"

static int dir_of(const struct call *call, int index)
{
	unsigned int position = call->shape->at[index].dir;

	return position ? (int)call_argument(call, position) : AT_FDCWD;
}

static int read_path(const struct call *call, int index, char path[PATH_MAX])
{
	return caller_read_text(&call->caller, call_argument(call, call->shape->at[index].path),
				path, PATH_MAX);
}

int find_path(struct call *call, struct place *place, int dir, const char *path, enum find how,
	      enum sbx_op op)
{
	int ret = place_find(call, place, dir, path, how, 0);

	if (!call_is_pending(call))
		return -ESRCH;
	if (ret == -EACCES)
		judge_blocked(call, place, op,
			      op == SBX_OP_WRITE ? SBX_RIGHT_WRITE : SBX_RIGHT_READ);
	return ret;
}

int find_argument(struct call *call, struct place *place, int index, enum find how, enum sbx_op op)
{
	char path[PATH_MAX];

	return read_path(call, index, path)
		       ?: find_path(call, place, dir_of(call, index), path, how, op);
}

static int find_descriptor(struct call *call, struct place *place)
{
	int ret = place_from_fd(place, caller_fd(&call->caller, dir_of(call, 0)));

	return call_is_pending(call) ? ret : -ESRCH;
}

int find_file(struct call *call, struct place *place, int flags, enum sbx_op op)
{
	enum find how = flags & AT_SYMLINK_NOFOLLOW ? FIND_NOFOLLOW : FIND_FOLLOW;
	char path[PATH_MAX];
	int ret;

	if (!call->shape->at[0].path) {
		ret = dir_of(call, 0) == AT_FDCWD ? -EBADF : find_descriptor(call, place);
		return !ret && caller_fd_is_path(&call->caller, place->fd) ? -EBADF : ret;
	}
	ret = read_path(call, 0, path);
	if (!ret && !*path && flags & AT_EMPTY_PATH)
		return find_descriptor(call, place);
	ret = ret ?: find_path(call, place, dir_of(call, 0), path, how, op);
	return !ret && place->fd < 0 ? -ENOENT : ret;
}

int find_changed_file(struct call *call, struct place *place, enum use use)
{
	int flags = call_flags(call);

	if (flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	return find_file(call, place, flags, SBX_OP_WRITE)
		       ?: judge(call, place, SBX_OP_WRITE, SBX_RIGHT_WRITE, use);
}
