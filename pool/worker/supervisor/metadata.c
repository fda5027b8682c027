// SPDX-License-Identifier: MIT
/* A file's mode, owner, size and times, and inotify. Landlock has no right for most of these. */
#include <fcntl.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <utime.h>

#include "pool/worker/supervisor/handlers.h"

long serve_chmod(struct call *call)
{
	PLACE(place);
	int ret = find_changed_file(call, &place, USE_METADATA);
	char name[FD_NAME_SIZE];

	if (ret || place_type(&place) == S_IFLNK)
		return ret ?: -EOPNOTSUPP;
	return result_of(
		fchmodat(call->fds_fd, fd_name(name, place.fd), (mode_t)call_rest(call, 0), 0));
}

long serve_chown(struct call *call)
{
	PLACE(place);

	return find_changed_file(call, &place, USE_METADATA)
		       ?: result_of(fchownat(place.fd, "", (uid_t)call_rest(call, 0),
					     (gid_t)call_rest(call, 1), AT_EMPTY_PATH));
}

/* The kernel would apply the supervisor's limit instead. */
static int check_size_limit(struct call *call, const struct place *place, uint64_t size)
{
	struct rlimit limit;

	if (size <= place->st.stx_size || prlimit(call->caller.tid, RLIMIT_FSIZE, NULL, &limit) ||
	    size <= limit.rlim_cur)
		return 0;
	tgkill(caller_tgid(&call->caller), call->caller.tid, SIGXFSZ);
	return -EFBIG;
}

long serve_truncate(struct call *call)
{
	PLACE(place);
	off_t size = (off_t)call_rest(call, 0);
	int ret = size < 0 ? -EINVAL : find_file(call, &place, 0, SBX_OP_WRITE);
	char path[FD_NAME_SIZE];

	if (!ret && place_type(&place) != S_IFREG)
		return place_type(&place) == S_IFDIR ? -EISDIR : -EINVAL;
	ret = ret
		      ?: judge(call, &place, SBX_OP_WRITE, SBX_RIGHT_WRITE | SBX_RIGHT_FILL,
			       USE_CONTENT);
	ret = ret ?: check_size_limit(call, &place, size);
	return ret ?: result_of(truncate(fd_path(path, place.fd), size));
}

/* A null TIMES means the current time, which needs only the right to write the file. */
static long set_times(struct call *call, const struct timespec times[2])
{
	PLACE(place);
	bool touches = !times || (times[0].tv_nsec == UTIME_NOW && times[1].tv_nsec == UTIME_NOW);
	const struct call_shape *shape = call->shape;
	struct call_shape by_descriptor = *shape;
	int ret;

	if (times && times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT)
		return 0;
	/* futimens() is this call with a descriptor and no path. */
	by_descriptor.at[0].path = 0;
	if (shape->at[0].dir && !call_argument(call, shape->at[0].path) &&
	    (int)call_argument(call, shape->at[0].dir) != AT_FDCWD)
		call->shape = &by_descriptor;
	ret = find_changed_file(call, &place, touches ? USE_CONTENT : USE_METADATA);
	call->shape = shape;
	ret = ret ?: (int)result_of(utimensat(place.fd, "", times, AT_EMPTY_PATH));
	/* /dev/null and its kind are mounted read-only, to protect their other metadata. */
	return ret == -EROFS && judge_is_own_device(&place) ? 0 : ret;
}

long serve_utimensat(struct call *call)
{
	struct timespec times[2];

	if (!call_rest(call, 0))
		return set_times(call, NULL);
	return caller_read(&call->caller, call_rest(call, 0), times, sizeof(times))
		       ?: set_times(call, times);
}

long serve_utimes(struct call *call)
{
	struct timespec times[2];
	struct timeval given[2];
	int ret;

	if (!call_rest(call, 0))
		return set_times(call, NULL);
	ret = caller_read(&call->caller, call_rest(call, 0), given, sizeof(given));
	for (int i = 0; !ret && i < 2; i++) {
		if (given[i].tv_usec < 0 || given[i].tv_usec >= 1000000)
			return -EINVAL;
		times[i] = (struct timespec){ given[i].tv_sec, given[i].tv_usec * 1000 };
	}
	return ret ?: set_times(call, times);
}

long serve_utime(struct call *call)
{
	struct utimbuf given;

	if (!call_rest(call, 0))
		return set_times(call, NULL);
	return caller_read(&call->caller, call_rest(call, 0), &given, sizeof(given))
		       ?: set_times(call,
				    (struct timespec[]){ { given.actime }, { given.modtime } });
}

long serve_watch(struct call *call)
{
	PLACE(place);
	auto_close int watcher = caller_fd(&call->caller, (int)call_rest(call, 0));
	uint32_t mask = call_rest(call, 2);
	char path[FD_NAME_SIZE];
	int ret = watcher < 0
			  ? watcher
			  : find_file(call, &place, mask & IN_DONT_FOLLOW ? AT_SYMLINK_NOFOLLOW : 0,
				      SBX_OP_READ);

	ret = ret ?: judge(call, &place, SBX_OP_READ, SBX_RIGHT_READ, USE_CONTENT);
	return ret
		       ?: result_of(inotify_add_watch(watcher, fd_path(path, place.fd),
						      mask & ~IN_DONT_FOLLOW));
}
