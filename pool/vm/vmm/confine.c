// SPDX-License-Identifier: MIT
#include "pool/vm/vmm/confine.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/host.h"
#include "base/landlock_abi.h"

#define INT_BITS 0xffffffffU
#define IOCTL_TYPE_BITS 0xff00
#define IOCTL_TYPE_KVM 0xae00

#define IS(argument, value) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, INT_BITS, value)
#define MASKED(argument, mask, value) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value)

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)
#define auto_filter auto_cleanup(seccomp_release_ptr)

struct grant {
	const char *path; /* may be NULL, or absent */
	uint64_t access;
};

static int restrict_files(const struct grant *grants, size_t count, struct sbx_error *err)
{
	int abi = host_landlock_abi(err);
	const struct ruleset_attributes handled = {
		.fs = (FS_REFER - 1) | (abi >= LANDLOCK_ABI_TRUNCATE ? FS_TRUNCATE : 0),
		.scoped = abi >= LANDLOCK_ABI_SCOPES ? SCOPE_ABSTRACT_SOCKET : 0,
	};
	auto_close int ruleset = -1;

	if (abi < 0) {
		error_prefix(err, "QEMU cannot be confined");
		return abi;
	}
	ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	for (size_t i = 0; ruleset >= 0 && i < count; i++) {
		auto_close int fd = grants[i].path ? open(grants[i].path, O_PATH | O_CLOEXEC) : -1;
		const struct path_rule rule = { grants[i].access, fd };

		if (fd >= 0 && syscall(SYS_landlock_add_rule, ruleset, RULE_PATH, &rule, 0))
			return error_system(err, errno, "cannot let QEMU read %s", grants[i].path);
	}
	if (ruleset < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    syscall(SYS_landlock_restrict_self, ruleset, 0))
		return error_system(err, errno, "cannot apply Landlock");
	return 0;
}

static int allow_whole_calls(scmp_filter_ctx filter)
{
	/* clang-format off */
	static const int calls[] = {
		SCMP_SYS(read), SCMP_SYS(readv), SCMP_SYS(pread64), SCMP_SYS(write),
		SCMP_SYS(writev), SCMP_SYS(pwrite64), SCMP_SYS(lseek), SCMP_SYS(close),
		SCMP_SYS(dup), SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(access),
		SCMP_SYS(readlink), SCMP_SYS(fstatfs), SCMP_SYS(statfs), SCMP_SYS(getdents64),
		SCMP_SYS(getcwd), SCMP_SYS(ftruncate), SCMP_SYS(pipe2), SCMP_SYS(eventfd2),
		SCMP_SYS(signalfd4),

		SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(epoll_create1), SCMP_SYS(epoll_ctl),
		SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait),

		SCMP_SYS(sendmsg), SCMP_SYS(recvmsg), SCMP_SYS(shutdown), SCMP_SYS(getsockopt),
		SCMP_SYS(getsockname), SCMP_SYS(getpeername),

		SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(mprotect), SCMP_SYS(munmap),
		SCMP_SYS(mremap), SCMP_SYS(madvise), SCMP_SYS(futex), SCMP_SYS(membarrier),
		SCMP_SYS(arch_prctl), SCMP_SYS(set_tid_address), SCMP_SYS(set_robust_list),
		SCMP_SYS(rseq), SCMP_SYS(sched_yield), SCMP_SYS(sched_getaffinity),

		SCMP_SYS(clock_gettime), SCMP_SYS(clock_getres), SCMP_SYS(gettimeofday),
		SCMP_SYS(time), SCMP_SYS(clock_nanosleep), SCMP_SYS(getrandom),

		SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(getuid), SCMP_SYS(geteuid),
		SCMP_SYS(getgid), SCMP_SYS(getegid), SCMP_SYS(uname), SCMP_SYS(sysinfo),
		SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
		SCMP_SYS(rt_sigpending), SCMP_SYS(rt_sigtimedwait), SCMP_SYS(sigaltstack),
		SCMP_SYS(restart_syscall), SCMP_SYS(wait4), SCMP_SYS(exit), SCMP_SYS(exit_group),
	};
	/* clang-format on */
	int ret = 0;

	for (size_t i = 0; !ret && i < ARRAY_SIZE(calls); i++)
		ret = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
	return ret;
}

struct call_rule {
	uint32_t action;
	int call;
	struct scmp_arg_cmp condition;
};

static int add_rules(scmp_filter_ctx filter, const struct call_rule *rules, size_t count)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < count; i++)
		ret = seccomp_rule_add(filter, rules[i].action, rules[i].call, 1,
				       rules[i].condition);
	return ret;
}

static int restrict_calls(const struct call_rule *more, size_t count, struct sbx_error *err)
{
	/* Not all of fcntl() and ioctl(): a descriptor's owner gets signals, and can be anyone. */
	const struct call_rule rules[] = {
		{ SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), IS(0, 0) },
		{ SCMP_ACT_ALLOW, SCMP_SYS(tgkill), IS(0, getpid()) },
		{ SCMP_ACT_ALLOW, SCMP_SYS(fcntl), IS(1, F_GETFD) },
		{ SCMP_ACT_ALLOW, SCMP_SYS(fcntl), IS(1, F_SETFD) },
		{ SCMP_ACT_ALLOW, SCMP_SYS(fcntl), IS(1, F_GETFL) },
		{ SCMP_ACT_ALLOW, SCMP_SYS(fcntl), IS(1, F_SETFL) },
		{ SCMP_ACT_ALLOW, SCMP_SYS(fcntl), IS(1, F_DUPFD_CLOEXEC) },
	};
	auto_filter scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	int ret = filter ? allow_whole_calls(filter) : -ENOMEM;

	ret = ret ?: add_rules(filter, rules, ARRAY_SIZE(rules));
	ret = ret ?: add_rules(filter, more, count);
	ret = ret ?: seccomp_load(filter);
	return ret ? error_system(err, ret, "cannot apply the seccomp filter") : 0;
}

/* Only a call with KEY in an unused argument may execute, and the exec wipes the key. */
static int restrict_qemu_calls(uint64_t key, struct sbx_error *err)
{
	const struct call_rule rules[] = {
		{ SCMP_ACT_ALLOW, SCMP_SYS(execve), SCMP_CMP(3, SCMP_CMP_EQ, key) },
		{ SCMP_ACT_ALLOW, SCMP_SYS(clone), MASKED(0, CLONE_THREAD, CLONE_THREAD) },
		{ SCMP_ACT_ALLOW, SCMP_SYS(prctl), IS(0, PR_SET_NAME) },
		{ SCMP_ACT_ALLOW, SCMP_SYS(prctl), IS(0, PR_SET_TIMERSLACK) },
		{ SCMP_ACT_ALLOW, SCMP_SYS(ioctl), MASKED(1, IOCTL_TYPE_BITS, IOCTL_TYPE_KVM) },
		{ SCMP_ACT_ALLOW, SCMP_SYS(openat), MASKED(2, O_ACCMODE | O_CREAT | O_TRUNC, 0) },
		/* This is for /dev/kvm. Landlock refuses any other file. */
		{ SCMP_ACT_ALLOW, SCMP_SYS(openat), IS(2, O_RDWR | O_CLOEXEC) },
		/* An errno of 0 is a result of 0. */
		{ SCMP_ACT_ERRNO(CONFINE_MEMORY_FD), SCMP_SYS(openat), IS(2, O_RDWR) },
	};

	return restrict_calls(rules, ARRAY_SIZE(rules), err);
}

int confine_and_exec(char *const *argv, const char *kernel, bool kvm, struct sbx_error *err)
{
	const uint64_t run = FS_READ_FILE | FS_READ_DIR | FS_EXECUTE;
	const struct grant grants[] = {
		{ "/usr", run },
		{ "/lib", run },
		{ "/lib64", run },
		{ "/etc/ld.so.cache", FS_READ_FILE },
		{ "/proc/sys/vm/overcommit_memory", FS_READ_FILE },
		{ kernel, FS_READ_FILE },
		{ kvm ? "/dev/kvm" : NULL, FS_READ_FILE | FS_WRITE_FILE },
	};
	char *const env[] = { NULL };
	uint64_t key;
	int ret;

	if (getrandom(&key, sizeof(key), 0) < 0)
		return error_system(err, errno, "cannot get a random number");
	ret = restrict_files(grants, ARRAY_SIZE(grants), err) ?: restrict_qemu_calls(key, err);
	if (ret)
		return ret;
	syscall(SYS_execve, argv[0], argv, env, key);
	return error_system(err, errno, "cannot run %s", argv[0]);
}

int confine_self(int qemu_pid, struct sbx_error *err)
{
	const struct call_rule rules[] = {
		{ SCMP_ACT_ALLOW, SCMP_SYS(kill), IS(0, qemu_pid) },
		{ SCMP_ACT_ALLOW, SCMP_SYS(copy_file_range), IS(5, 0) },
	};

	return restrict_files(NULL, 0, err) ?: restrict_calls(rules, ARRAY_SIZE(rules), err);
}
