// SPDX-License-Identifier: MIT
#include "base/system.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/file.h"

static uint64_t read_us(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

uint64_t clock_now_us(void)
{
	return read_us(CLOCK_BOOTTIME);
}

uint64_t clock_wall_us(void)
{
	return read_us(CLOCK_REALTIME);
}

struct timeval clock_interval(uint64_t ms)
{
	/* Capped at about 34 years, so that adding the current time cannot overflow. */
	uint64_t seconds = ms / 1000 < INT32_MAX / 2 ? ms / 1000 : INT32_MAX / 2;

	return (struct timeval){ (time_t)seconds, (suseconds_t)(ms % 1000 * 1000) };
}

int open_exact(int dir_fd, const char *path)
{
	struct open_how how = {
		.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
		.resolve = RESOLVE_NO_SYMLINKS,
	};
	int fd = (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof(how));

	return fd < 0 ? -errno : fd;
}

pid_t fork_into(uint64_t flags, int cgroup_fd, int *pidfd, const uint64_t key[2])
{
	struct clone_args args = {
		.flags = flags | (pidfd ? CLONE_PIDFD : 0),
		.pidfd = (uintptr_t)pidfd,
		/* A sibling gets the caller's, and clone3() refuses another. */
		.exit_signal = flags & CLONE_PARENT ? 0 : SIGCHLD,
	};
	long pid;

	if (cgroup_fd >= 0) {
		args.flags |= CLONE_INTO_CGROUP;
		args.cgroup = cgroup_fd;
	}
	pid = syscall(SYS_clone3, &args, sizeof(args), 0, 0, key ? key[0] : 0, key ? key[1] : 0);
	return pid < 0 ? -errno : (pid_t)pid;
}

#if VFORK_SHARES_MEMORY
pid_t vfork_into(int cgroup_fd, const uint64_t key[2], void (*body)(void *), void *context)
{
	struct clone_args args = {
		.flags = CLONE_VM | CLONE_VFORK | (cgroup_fd >= 0 ? CLONE_INTO_CGROUP : 0),
		.exit_signal = SIGCHLD,
		.cgroup = cgroup_fd >= 0 ? cgroup_fd : 0,
	};
	register uint64_t fifth __asm__("r8") = key[0];
	register uint64_t sixth __asm__("r9") = key[1];
	long pid = SYS_clone3;

	/* glibc has no clone3(). The child runs on this stack, below the red zone. */
	__asm__ volatile("syscall\n"
			 "test %%rax, %%rax\n"
			 "jnz 1f\n"
			 "sub $128, %%rsp\n"
			 "and $-16, %%rsp\n"
			 "mov %%rdx, %%rdi\n"
			 "call *%%rbx\n"
			 "ud2\n"
			 "1:"
			 : "+a"(pid)
			 : "D"(&args), "S"(sizeof(args)), "d"(context), "b"(body), "r"(fifth),
			   "r"(sixth)
			 : "rcx", "r11", "cc", "memory");
	return (pid_t)pid;
}
#else
pid_t vfork_into(int cgroup_fd, const uint64_t key[2], void (*body)(void *), void *context)
{
	pid_t pid = fork_into(0, cgroup_fd, NULL, key);

	if (!pid)
		body(context);
	return pid;
}
#endif

int memfd_from(const void *data, size_t size)
{
	auto_close int fd = memfd_create("sbx", MFD_CLOEXEC);
	int ret;

	/* A worker's seccomp filter may refuse the call. Its /tmp is a tmpfs, which is as good. */
	if (fd < 0 && errno == ENOSYS)
		fd = open("/tmp", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
	ret = fd < 0 ? -errno : file_write_fd(fd, data, size);
	if (ret)
		return ret;
	return lseek(fd, 0, SEEK_SET) < 0 ? -errno : take_fd(&fd);
}

int fd_set_nonblocking(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
}

unsigned int fd_fill_stdio(void)
{
	unsigned int closed = 0;

	for (int fd = 0; fd < 3; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) == fd)
			closed |= 1U << fd;
	return closed;
}

int thread_set_capabilities(uint32_t effective, uint32_t permitted)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { { effective, permitted } };

	return syscall(SYS_capset, &header, sets) < 0 ? -errno : 0;
}

unsigned int usable_cpus(unsigned int most)
{
	cpu_set_t set;
	unsigned int count = sched_getaffinity(0, sizeof(set), &set) ? most : CPU_COUNT(&set);

	return count < most ? count : most;
}

void signals_reset(void)
{
	sigset_t none;

	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

void fd_raise_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}
