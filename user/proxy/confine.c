// SPDX-License-Identifier: MIT
#include "proxy/confine.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/landlock.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/landlock_abi.h"
#include "proxy/lookup.h"

#define SOCKET_TYPE_MASK 0xf
#define OPEN_CHANGES (O_ACCMODE | O_CREAT | O_TRUNC)

#define IS(argument, value) SCMP_CMP(argument, SCMP_CMP_EQ, value)
#define MASKED(argument, mask, value) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value)

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

/* What is absent or closed to the user needs no rule. */
static int allow_reading(int ruleset, const char *path)
{
	auto_close int fd = open(path, O_PATH | O_CLOEXEC);
	const struct path_rule rule = { FS_READ_FILE, fd };

	return fd >= 0 && syscall(SYS_landlock_add_rule, ruleset, RULE_PATH, &rule, 0) ? -errno : 0;
}

/*
 * A rule holds for an inode, and network managers replace these files. So the rule is for the
 * folder, unless that is the user's own: root's /etc has secrets that root can read.
 */
static int allow_rereading(int ruleset, const char *path)
{
	auto_free char *real = realpath(path, NULL);
	const char *folder = real ? dirname(real) : NULL;
	struct stat st;

	if (folder && folder[1] && !stat(folder, &st) && st.st_uid != geteuid() &&
	    !(st.st_mode & (S_IWGRP | S_IWOTH)))
		path = folder;
	return allow_reading(ruleset, path);
}

static int restrict_files(bool online, const char *const *files)
{
	long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	const struct ruleset_attributes attributes = {
		.fs = (FS_REFER - 1) | (abi >= LANDLOCK_ABI_TRUNCATE ? FS_TRUNCATE : 0) |
		      (abi >= LANDLOCK_ABI_IOCTL ? FS_IOCTL_DEV : 0) |
		      (abi >= LANDLOCK_ABI_UNIX ? FS_RESOLVE_UNIX : 0),
		.scoped = abi >= LANDLOCK_ABI_SCOPES ? SCOPE_ABSTRACT_SOCKET | SCOPE_SIGNAL : 0,
	};
	auto_close int ruleset = -1;
	int ret = 0;

	if (abi < 1)
		return 0;
	ruleset = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0);
	if (ruleset < 0)
		return -errno;
	if (online)
		ret = allow_rereading(ruleset, LOOKUP_RESOLVERS_FILE)
			      ?: allow_rereading(ruleset, LOOKUP_HOSTS_FILE);
	for (; !ret && files && *files; files++)
		ret = allow_reading(ruleset, *files);
	return ret ?: syscall(SYS_landlock_restrict_self, ruleset, 0) ? -errno : 0;
}

static int allow_whole_calls(scmp_filter_ctx filter)
{
	/* clang-format off */
	static const int calls[] = {
		SCMP_SYS(read), SCMP_SYS(readv), SCMP_SYS(pread64), SCMP_SYS(write),
		SCMP_SYS(writev), SCMP_SYS(lseek), SCMP_SYS(close), SCMP_SYS(fstat),
		SCMP_SYS(newfstatat), SCMP_SYS(pipe2), SCMP_SYS(splice), SCMP_SYS(eventfd2),

		SCMP_SYS(epoll_create1), SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_wait),
		SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_pwait2), SCMP_SYS(poll), SCMP_SYS(ppoll),

		SCMP_SYS(accept4), SCMP_SYS(bind), SCMP_SYS(listen), SCMP_SYS(connect),
		SCMP_SYS(shutdown), SCMP_SYS(getsockopt), SCMP_SYS(setsockopt),
		SCMP_SYS(getsockname), SCMP_SYS(getpeername), SCMP_SYS(sendto), SCMP_SYS(sendmsg),
		SCMP_SYS(sendmmsg), SCMP_SYS(recvfrom), SCMP_SYS(recvmsg), SCMP_SYS(recvmmsg),

		SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise),
		SCMP_SYS(futex), SCMP_SYS(getrandom),

		SCMP_SYS(clock_gettime), SCMP_SYS(clock_getres), SCMP_SYS(gettimeofday),
		SCMP_SYS(time), SCMP_SYS(clock_nanosleep), SCMP_SYS(timerfd_create),
		SCMP_SYS(timerfd_settime),

		SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(getuid), SCMP_SYS(geteuid),
		SCMP_SYS(getgid), SCMP_SYS(getegid), SCMP_SYS(uname), SCMP_SYS(rt_sigaction),
		SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn), SCMP_SYS(restart_syscall),
		SCMP_SYS(exit), SCMP_SYS(exit_group),
	};
	/* clang-format on */
	int ret = 0;

	for (size_t i = 0; !ret && i < ARRAY_SIZE(calls); i++)
		ret = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
	return ret;
}

static int allow_by_argument(scmp_filter_ctx filter)
{
	/* Not all of fcntl() and ioctl(): a descriptor's owner gets signals, and can be anyone. */
	const struct {
		int call;
		struct scmp_arg_cmp condition;
	} rules[] = {
		{ SCMP_SYS(mmap), MASKED(2, PROT_EXEC, 0) },
		{ SCMP_SYS(mprotect), MASKED(2, PROT_EXEC, 0) },
		{ SCMP_SYS(prlimit64), IS(0, 0) },
		{ SCMP_SYS(tgkill), IS(0, getpid()) },
		{ SCMP_SYS(ioctl), IS(1, FIONREAD) },
		{ SCMP_SYS(ioctl), IS(1, FIONBIO) },
		{ SCMP_SYS(fcntl), IS(1, F_GETFD) },
		{ SCMP_SYS(fcntl), IS(1, F_SETFD) },
		{ SCMP_SYS(fcntl), IS(1, F_GETFL) },
		{ SCMP_SYS(fcntl), IS(1, F_SETFL) },
		{ SCMP_SYS(fcntl), IS(1, F_DUPFD_CLOEXEC) },
		{ SCMP_SYS(fcntl), IS(1, F_GETPIPE_SZ) },
		{ SCMP_SYS(fcntl), IS(1, F_SETPIPE_SZ) },
		{ SCMP_SYS(fcntl), IS(1, F_GET_SEALS) },
	};
	int ret = 0;

	for (size_t i = 0; !ret && i < ARRAY_SIZE(rules); i++)
		ret = seccomp_rule_add(filter, SCMP_ACT_ALLOW, rules[i].call, 1,
				       rules[i].condition);
	return ret;
}

static int allow_sockets(scmp_filter_ctx filter, int family)
{
	static const int kinds[][2] = { { SOCK_STREAM, 0 },
					{ SOCK_STREAM, IPPROTO_TCP },
					{ SOCK_DGRAM, 0 },
					{ SOCK_DGRAM, IPPROTO_UDP } };
	int ret = 0;

	for (size_t i = 0; !ret && i < ARRAY_SIZE(kinds); i++)
		ret = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 3, IS(0, family),
				       MASKED(1, SOCKET_TYPE_MASK, kinds[i][0]),
				       IS(2, kinds[i][1]));
	return ret;
}

/* A pair of stream sockets cannot be connected to anything else. */
static int allow_opening(scmp_filter_ctx filter)
{
	int ret = allow_sockets(filter, AF_INET) ?: allow_sockets(filter, AF_INET6);

	if (!ret)
		ret = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 2,
				       IS(0, AF_UNIX), MASKED(1, SOCKET_TYPE_MASK, SOCK_STREAM));
	if (!ret)
		ret = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(openat), 1,
				       MASKED(2, OPEN_CHANGES, O_RDONLY));
	return ret;
}

static int restrict_calls(bool online)
{
	auto_cleanup(seccomp_release_ptr) scmp_filter_ctx filter =
		seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	int ret = filter ? allow_whole_calls(filter) : -ENOMEM;

	ret = ret ?: allow_by_argument(filter);
	if (!ret && online)
		ret = allow_opening(filter);
	return ret ?: seccomp_load(filter);
}

static int restrict_all(bool online, const char *const *files, struct sbx_error *err)
{
	int ret;

	if (prctl(PR_SET_DUMPABLE, 0) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		return error_system(err, errno, "cannot give up privileges");
	ret = restrict_files(online, files);
	if (ret)
		return error_system(err, ret, "cannot apply Landlock");
	ret = restrict_calls(online);
	return ret ? error_system(err, ret, "cannot apply the seccomp filter") : 0;
}

int confine(const char *const *files, struct sbx_error *err)
{
	return restrict_all(true, files, err);
}

int confine_offline(struct sbx_error *err)
{
	return restrict_all(false, NULL, err);
}
