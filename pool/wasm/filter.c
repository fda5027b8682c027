// SPDX-License-Identifier: MIT
#include "pool/wasm/filter.h"

#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"

#define COMMON_CALLS                                                                            \
	"read write readv writev pread64 pwrite64 preadv pwritev lseek close openat fstat "     \
	"newfstatat statx access faccessat faccessat2 readlink readlinkat getcwd ftruncate "    \
	"fallocate unlink unlinkat rename renameat renameat2 mmap munmap mprotect mremap "      \
	"madvise brk futex rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack getpid gettid " \
	"getrandom clock_gettime clock_getres clock_nanosleep sched_yield restart_syscall "     \
	"fstatfs exit exit_group "
#define MODULE_CALLS                                                                             \
	"clone3 landlock_restrict_self prctl setsid umask chdir dup dup2 dup3 fcntl ioctl "      \
	"getdents64 fsync fdatasync fadvise64 utimensat mkdirat linkat symlinkat poll ppoll "    \
	"epoll_create1 epoll_ctl epoll_wait epoll_pwait timerfd_create timerfd_settime sendmsg " \
	"recvmsg sendto recvfrom bind connect listen accept accept4 shutdown getsockopt "        \
	"close_range getrusage setsockopt getsockname getpeername"
#define COMPILER_CALLS "sched_getaffinity set_robust_list rseq statfs uname sysinfo"

/* A call that is allowed if those bits of its first argument have that value. */
struct condition {
	int call;
	scmp_datum_t bits, value;
};

static int allow_all(scmp_filter_ctx filter, char *names)
{
	int ret = 0;

	for (const char *name; !ret && (name = strsep(&names, " "));)
		ret = seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name),
				       0);
	return ret;
}

static int install(char *names, const struct condition *conditions, size_t count)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	int ret = filter ? allow_all(filter, names) : -ENOMEM;

	for (const struct condition *it = conditions; !ret && it < conditions + count; it++)
		ret = seccomp_rule_add(filter, SCMP_ACT_ALLOW, it->call, 1,
				       SCMP_A0(SCMP_CMP_MASKED_EQ, it->bits, it->value));
	/* As in the worker's filter, which does not ask for slower code either. */
	ret = ret ?: seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
	ret = ret ?: seccomp_load(filter);
	seccomp_release(filter);
	return ret;
}

int filter_for_modules(void)
{
	/* Zero is the process itself, or the group in which it is alone. */
	static const struct condition conditions[] = {
		{ SCMP_SYS(prlimit64), UINT32_MAX, 0 },
		{ SCMP_SYS(kill), UINT32_MAX, 0 },
		{ SCMP_SYS(socket), UINT32_MAX, AF_INET },
		{ SCMP_SYS(socket), UINT32_MAX, AF_INET6 },
	};
	char names[] = COMMON_CALLS MODULE_CALLS;

	return install(names, conditions, ARRAY_SIZE(conditions));
}

int filter_for_compiler(void)
{
	static const struct condition conditions[] = {
		{ SCMP_SYS(prlimit64), UINT32_MAX, 0 },
		{ SCMP_SYS(clone), CLONE_THREAD, CLONE_THREAD },
	};
	char names[] = COMMON_CALLS COMPILER_CALLS;

	return install(names, conditions, ARRAY_SIZE(conditions));
}
