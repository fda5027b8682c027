// SPDX-License-Identifier: MIT
/*
 * Every supervised call. Landlock has no right for modes, owners, times and attributes, so for
 * those this list has to be complete up to the last call that pool/worker/build/filter-gen.c lets
 * through.
 */
#include <fcntl.h>
#include <sys/syscall.h>

#include "pool/worker/supervisor/handlers.h"

/* New calls have the same number on every architecture. */
#define SYSCALL_FCHMODAT2 452
#define SYSCALL_SETXATTRAT 463
#define SYSCALL_GETXATTRAT 464
#define SYSCALL_REMOVEXATTRAT 466
#define SYSCALL_FILE_SETATTR 469

/* clang-format off */
#define PATH(path) { { 0, path } }
#define FD(fd) { { fd, 0 } }
#define AT(dir, path) { { dir, path } }
#define NOFOLLOW .fixed_flags = AT_SYMLINK_NOFOLLOW

#define OF_THE_WORKER \
	{ SYS_rt_sigaction, serve_sigaction, .rest = 1, .when = WHEN_SIGCHLD }, \
	{ SYS_prlimit64, serve_other_process, .rest = 1, .when = WHEN_PID }, \
	{ SYS_setpriority, serve_other_process, .rest = 2, .when = WHEN_PID }, \
	{ SYS_ioprio_set, serve_other_process, .rest = 2, .when = WHEN_PID }, \
	{ SYS_sched_setparam, serve_other_process, .rest = 1, .when = WHEN_PID }, \
	{ SYS_sched_setscheduler, serve_other_process, .rest = 1, .when = WHEN_PID }, \
	{ SYS_sched_setaffinity, serve_other_process, .rest = 1, .when = WHEN_PID }, \
	{ SYS_sched_setattr, serve_other_process, .rest = 1, .when = WHEN_PID }

/* The calls with which programs usually change a file, and so those that can be asked about. */
#define USUAL_CHANGES \
	{ SYS_openat, serve_open, AT(1, 2), .flags = 3, .rest = 4, .when = WHEN_OPEN }, \
	{ SYS_mkdirat, serve_mkdir, AT(1, 2), .rest = 3 }, \
	{ SYS_unlinkat, serve_unlink, AT(1, 2), .flags = 3 }, \
	{ SYS_renameat, serve_rename, { { 1, 2 }, { 3, 4 } } }, \
	{ SYS_renameat2, serve_rename, { { 1, 2 }, { 3, 4 } }, .flags = 5 }, \
	{ SYS_truncate, serve_truncate, PATH(1), .rest = 2 }, \
	{ SYS_fchmod, serve_chmod, FD(1), .rest = 2 }, \
	{ SYS_fchmodat, serve_chmod, AT(1, 2), .rest = 3 }, \
	{ SYS_fchown, serve_chown, FD(1), .rest = 2 }, \
	{ SYS_fchownat, serve_chown, AT(1, 2), .flags = 5, .rest = 3 }, \
	{ SYS_utimensat, serve_utimensat, AT(1, 2), .flags = 4, .rest = 3 }, \
	OLDER_USUAL_CHANGES
#ifdef SYS_open
#define OLDER_USUAL_CHANGES \
	{ SYS_open, serve_open, PATH(1), .flags = 2, .rest = 3, .when = WHEN_OPEN }, \
	{ SYS_creat, serve_open, PATH(1), .rest = 2, .fixed_flags = O_WRONLY | O_CREAT | O_TRUNC }, \
	{ SYS_mkdir, serve_mkdir, PATH(1), .rest = 2 }, \
	{ SYS_unlink, serve_unlink, PATH(1) }, \
	{ SYS_rmdir, serve_unlink, PATH(1), .fixed_flags = AT_REMOVEDIR }, \
	{ SYS_rename, serve_rename, { { 0, 1 }, { 0, 2 } } }, \
	{ SYS_chmod, serve_chmod, PATH(1), .rest = 2 }, \
	{ SYS_chown, serve_chown, PATH(1), .rest = 2 },
#else
#define OLDER_USUAL_CHANGES
#endif

#define OF_NAMESPACES \
	{ SYS_clone, serve_user_namespace, .flags = 1, .when = WHEN_NEWUSER }, \
	{ SYS_unshare, serve_user_namespace, .flags = 1, .when = WHEN_NEWUSER }

static const struct call_shape all[] = {
	USUAL_CHANGES
	{ SYS_openat2, serve_openat2, AT(1, 2), .rest = 3 },
	{ SYS_mknodat, serve_mknod, AT(1, 2), .rest = 3 },
	{ SYS_symlinkat, serve_symlink, AT(2, 3), .rest = 1 },
	{ SYS_linkat, serve_link, { { 1, 2 }, { 3, 4 } }, .flags = 5 },
	{ SYSCALL_FCHMODAT2, serve_chmod, AT(1, 2), .flags = 4, .rest = 3 },
	{ SYS_setxattr, serve_setxattr, PATH(1), .rest = 2 },
	{ SYS_lsetxattr, serve_setxattr, PATH(1), .rest = 2, NOFOLLOW },
	{ SYS_fsetxattr, serve_setxattr, FD(1), .rest = 2 },
	{ SYS_removexattr, serve_removexattr, PATH(1), .rest = 2 },
	{ SYS_lremovexattr, serve_removexattr, PATH(1), .rest = 2, NOFOLLOW },
	{ SYS_fremovexattr, serve_removexattr, FD(1), .rest = 2 },
	{ SYS_getxattr, serve_getxattr, PATH(1), .rest = 2, .when = WHEN_READS },
	{ SYS_lgetxattr, serve_getxattr, PATH(1), .rest = 2, NOFOLLOW, .when = WHEN_READS },
	{ SYSCALL_FILE_SETATTR, serve_file_setattr, AT(1, 2), .flags = 5, .rest = 3 },
	{ SYS_ioctl, serve_ioctl, FD(1), .rest = 2, .when = WHEN_IOCTL },
	{ SYS_inotify_add_watch, serve_watch, PATH(2), .rest = 1 },
	{ SYS_execve, serve_exec, PATH(1) },
	{ SYS_execveat, serve_exec, AT(1, 2), .flags = 5 },
	{ SYS_mmap, serve_mmap, FD(5), .when = WHEN_MAP },
	{ SYS_bind, serve_bind, .rest = 1 },
	{ SYS_connect, serve_connect, .rest = 1 },
#ifdef SYS_open
	{ SYS_mknod, serve_mknod, PATH(1), .rest = 2 },
	{ SYS_symlink, serve_symlink, PATH(2), .rest = 1 },
	{ SYS_link, serve_link, { { 0, 1 }, { 0, 2 } } },
	{ SYS_lchown, serve_chown, PATH(1), .rest = 2, NOFOLLOW },
	{ SYS_utime, serve_utime, PATH(1), .rest = 2 },
	{ SYS_utimes, serve_utimes, PATH(1), .rest = 2 },
	{ SYS_futimesat, serve_utimes, AT(1, 2), .rest = 3 },
	{ SYS_uselib, .when = WHEN_ABSENT },
#endif
	{ SYS_flock, call_continue_after_handovers, .rest = 2, .when = WHEN_FLOCK },
	{ SYS_fcntl, call_continue_after_handovers, .rest = 2, .when = WHEN_LOCK },
	OF_THE_WORKER,
	OF_NAMESPACES,
	/* Programs fall back to the calls above. */
	{ SYSCALL_SETXATTRAT, .when = WHEN_ABSENT },
	{ SYSCALL_GETXATTRAT, .when = WHEN_ABSENT },
	{ SYSCALL_REMOVEXATTRAT, .when = WHEN_ABSENT },
	{ SYS_fanotify_init, .when = WHEN_ABSENT },
	/* A command's own rules would not hold for the calls that are made for it. */
	{ SYS_landlock_create_ruleset, .when = WHEN_ABSENT },
	{ 0 },
};

static const struct call_shape for_reviews[] = {
	{ SYS_openat, serve_reviewed_open, AT(1, 2), .flags = 3, .rest = 4, .when = WHEN_REWRITE },
	{ SYS_renameat, serve_reviewed_rename, { { 1, 2 }, { 3, 4 } } },
	{ SYS_renameat2, serve_reviewed_rename, { { 1, 2 }, { 3, 4 } }, .flags = 5 },
#ifdef SYS_open
	{ SYS_open, serve_reviewed_open, PATH(1), .flags = 2, .rest = 3, .when = WHEN_REWRITE },
	{ SYS_rename, serve_reviewed_rename, { { 0, 1 }, { 0, 2 } } },
#endif
	{ SYS_execve, serve_after_reviews },
	{ SYS_connect, serve_loopback_connect, .rest = 1 },
	OF_THE_WORKER,
	OF_NAMESPACES,
	{ 0 },
};

static const struct call_shape for_reviews_and_questions[] = {
	USUAL_CHANGES
	{ SYS_execve, serve_after_reviews },
	{ SYS_connect, serve_loopback_connect, .rest = 1 },
	OF_THE_WORKER,
	OF_NAMESPACES,
	{ 0 },
};
/* clang-format on */

const struct call_shape *call_shapes(uint32_t spec_flags)
{
	if (!(spec_flags & SPEC_REVIEWS_ONLY))
		return all;
	return spec_flags & SPEC_ASK ? for_reviews_and_questions : for_reviews;
}
