// SPDX-License-Identifier: MIT
#include "file_calls.h"

#include <limits.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <spawn.h>
#include <stdint.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "fixture.h"

#define HELD_FD 100
#define ATTRIBUTE "user.selftest"
#define ACL_ATTRIBUTE "system.posix_acl_access"
#ifndef SYS_file_setattr
#define SYS_file_setattr 469
#endif

long call_open(const struct call *call)
{
	return result_closing(open(call->path, call->number | O_CLOEXEC, 0666));
}

long call_openat2(const struct call *call)
{
	struct open_how how = { .flags = call->number | O_CLOEXEC };

	return result_closing(syscall(SYS_openat2, AT_FDCWD, call->path, &how, sizeof(how)));
}

long call_hold(const struct call *call)
{
	auto_close int fd = open(call->path, O_PATH | O_CLOEXEC);

	return result_of(fd < 0 ? fd : dup3(fd, HELD_FD, O_CLOEXEC));
}

long call_reopen(const struct call *call)
{
	long ret = call_hold(call);

	return ret < 0 ? ret : result_closing(open(HELD, call->number | O_CLOEXEC));
}

long call_stat(const struct call *call)
{
	struct stat st;

	return result_of(lstat(call->path, &st));
}

long call_readlink(const struct call *call)
{
	char target[PATH_MAX];

	return result_of(readlink(call->path, target, sizeof(target)));
}

long call_inotify(const struct call *call)
{
	/* Never closed: that would wait for a grace period each time. */
	static int fd = -1;

	if (fd < 0)
		fd = inotify_init1(IN_CLOEXEC);
	return result_of(inotify_add_watch(fd, call->path, IN_MODIFY));
}

long call_getxattr(const struct call *call)
{
	char value[8];

	return result_of(getxattr(call->path, ATTRIBUTE, value, sizeof(value)));
}

long call_mknod(const struct call *call)
{
	return result_of(mknod(call->path, call->number | 0666, 0));
}

long call_mkdir(const struct call *call)
{
	return result_of(mkdir(call->path, 0777));
}

long call_rmdir(const struct call *call)
{
	return result_of(rmdir(call->path));
}

long call_unlink(const struct call *call)
{
	return result_of(unlink(call->path));
}

long call_truncate(const struct call *call)
{
	return result_of(truncate(call->path, 0));
}

long call_symlink(const struct call *call)
{
	return result_of(symlink(call->other, call->path));
}

long call_link(const struct call *call)
{
	return result_of(linkat(AT_FDCWD, call->path, AT_FDCWD, call->other, call->number));
}

long call_link_here(const struct call *call)
{
	return result_of(link(call->other, call->path));
}

long call_rename(const struct call *call)
{
	return result_of(renameat2(AT_FDCWD, call->path, AT_FDCWD, call->other, call->number));
}

long call_rename_here(const struct call *call)
{
	return result_of(renameat2(AT_FDCWD, call->other, AT_FDCWD, call->path, call->number));
}

long call_link_tmpfile(const struct call *call)
{
	auto_close int fd = open(call->other, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
	auto_free char *name = format_text("/proc/self/fd/%d", fd);

	return result_of(fd < 0 ? fd
				: linkat(AT_FDCWD, name, AT_FDCWD, call->path, AT_SYMLINK_FOLLOW));
}

/* Evaluates USE with `fd` open for reading on the call's path. */
#define with_fd(call, use)                                                    \
	({                                                                    \
		auto_close int fd = open((call)->path, O_RDONLY | O_CLOEXEC); \
		result_of(fd < 0 ? fd : (use));                               \
	})
#define either(call, by_path, by_fd) \
	((call)->number == BY_FD ? with_fd(call, by_fd) : result_of(by_path))

long call_chmod(const struct call *call)
{
	return either(call, chmod(call->path, 0770), fchmod(fd, 0770));
}

long call_chown(const struct call *call)
{
	return either(call, lchown(call->path, getuid(), getgid()), fchown(fd, getuid(), getgid()));
}

long call_set_times(const struct call *call)
{
	static const struct timespec times[2] = { { .tv_sec = 1 }, { .tv_sec = 2 } };

	return either(call, utimensat(AT_FDCWD, call->path, times, 0), futimens(fd, times));
}

long call_touch(const struct call *call)
{
	return either(call, utimensat(AT_FDCWD, call->path, NULL, 0), futimens(fd, NULL));
}

long call_setxattr(const struct call *call)
{
	return either(call, setxattr(call->path, ATTRIBUTE, "1", 1, 0),
		      fsetxattr(fd, ATTRIBUTE, "1", 1, 0));
}

long call_removexattr(const struct call *call)
{
	return either(call, removexattr(call->path, ATTRIBUTE), fremovexattr(fd, ATTRIBUTE));
}

long call_set_acl(const struct call *call)
{
	static const struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry entries[5];
	} acl = {
		{ POSIX_ACL_XATTR_VERSION },
		{
			{ ACL_USER_OBJ, ACL_READ | ACL_WRITE },
			{ ACL_USER, ACL_READ, 1 },
			{ ACL_GROUP_OBJ, ACL_READ },
			{ ACL_MASK, ACL_READ },
			{ ACL_OTHER, ACL_READ },
		},
	};

	return either(call, setxattr(call->path, ACL_ATTRIBUTE, &acl, sizeof(acl), 0),
		      fsetxattr(fd, ACL_ATTRIBUTE, &acl, sizeof(acl), 0));
}

long call_remove_acl(const struct call *call)
{
	return either(call, removexattr(call->path, ACL_ATTRIBUTE),
		      fremovexattr(fd, ACL_ATTRIBUTE));
}

long call_get_flags(const struct call *call)
{
	int flags;

	return with_fd(call, ioctl(fd, FS_IOC_GETFLAGS, &flags));
}

static int add_flag(int fd)
{
	int flags = 0;

	if (ioctl(fd, FS_IOC_GETFLAGS, &flags) < 0)
		return -1;
	flags |= FS_NODUMP_FL;
	return ioctl(fd, FS_IOC_SETFLAGS, &flags);
}

long call_set_flags(const struct call *call)
{
	return with_fd(call, add_flag(fd));
}

long call_set_fsxattr(const struct call *call)
{
	struct fsxattr attributes = { .fsx_xflags = FS_XFLAG_NODUMP };

	return with_fd(call, ioctl(fd, FS_IOC_FSSETXATTR, &attributes));
}

long call_file_setattr(const struct call *call)
{
	/* struct file_attr, which older headers lack, starts with its flags. */
	uint64_t attributes[3] = { FS_XFLAG_NODUMP };

	return result_of(
		syscall(SYS_file_setattr, AT_FDCWD, call->path, attributes, sizeof(attributes), 0));
}

long call_exec(const struct call *call)
{
	const char *argv[] = { call->path, call->other && *call->other ? call->other : NULL, NULL };
	char *env[] = { NULL };
	pid_t pid;
	int error = posix_spawn(&pid, call->path, NULL, NULL, (char *const *)argv, env);

	return error ? -error : result_of_child(pid);
}
