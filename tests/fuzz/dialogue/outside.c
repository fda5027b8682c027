// SPDX-License-Identifier: MIT
#include "outside.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/time.h>

#include "../support/fence.h"
#include "base/file.h"
#include "protocol/channel.h"

#define REAL(name) extern typeof(name) real_##name __asm__("__real_" #name)
REAL(channel_route);
REAL(file_list);
REAL(setitimer);
REAL(sigaction);

struct outside outside;

STAND_IN(uint64_t, clock_now_us, void)
{
	return ++outside.now_us;
}

STAND_IN(int, fsync, int fd)
{
	return 0;
}

STAND_IN(pid_t, fork_into, uint64_t flags, int cgroup_fd, int *pidfd, const uint64_t key[2])
{
	return -EAGAIN;
}

STAND_IN(pid_t, fork, void)
{
	errno = EAGAIN;
	return -1;
}

STAND_IN(int, pidfd_open, pid_t pid, unsigned int flags)
{
	errno = ESRCH;
	return -1;
}

/* A server sees one process, which is stopped. */
STAND_IN(DIR *, file_list, int dir_fd, const char *path)
{
	static const char stat[] = "2 (a) b) T 1 2 2 0 -1 0 0 0 0 0 5 6 7 8 20 0 1 0 9 4096 1 0\n";
	auto_free char *proc = NULL;
	auto_free char *process = NULL;
	DIR *listing;

	if (strcmp(path, "/proc") != 0)
		return real_file_list(dir_fd, path);
	proc = scratch_path("proc");
	process = scratch_path("proc/2");
	require(!file_make_dirs(process, 0700));
	listing = real_file_list(AT_FDCWD, proc);
	require(listing);
	if (faccessat(dirfd(listing), "2/stat", F_OK, 0))
		require(!file_replace(dirfd(listing), "2/stat", stat, strlen(stat), 0600));
	return listing;
}

/* Only "shutdown" may end a server, so that is held back. */
STAND_IN(void, _exit, int status)
{
	abort();
}

STAND_IN(void, channel_route, struct channel *channel, const struct request_kind *routes,
	 struct message *request)
{
	if (!message_is(request, "shutdown"))
		real_channel_route(channel, routes, request);
}

/* libFuzzer needs the alarm to find inputs that hang. */
STAND_IN(int, setitimer, int which, const struct itimerval *value, struct itimerval *old)
{
	return outside.fuzzing ? 0 : real_setitimer(which, value, old);
}

STAND_IN(int, sigaction, int number, const struct sigaction *action, struct sigaction *old)
{
	return outside.fuzzing && number == SIGALRM ? 0 : real_sigaction(number, action, old);
}
