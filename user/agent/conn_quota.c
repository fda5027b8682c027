// SPDX-License-Identifier: MIT
/*
 * Closing a descriptor that a user has sent can block for as long as they like, in two ways. A
 * socket can linger, also one that is queued inside another; any signal ends that wait. A FUSE file
 * waits for its server despite signals, so a child closes it.
 */
#include "agent/conn_quota.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <utlist.h>

#include "base/system.h"

#define CONNECTIONS_MAX 4096
/* A connection can hold half as many, so a user gets at most half of the agent's descriptors. */
#define FDS_PER_CONNECTION 20
#define UNFINISHED_BYTES_MAX (64U << 20)
/* Past this many children that still wait, the agent stops reading from the user. */
#define CLOSERS_MAX 4
#define WATCH_TICK_US 10000
#define WATCH_TICKS 3

struct conn_quota {
	struct wire_guard guard;
	uid_t uid;
	size_t connections;
	pid_t closers[CLOSERS_MAX + MESSAGE_FDS_MAX];
	size_t closer_count;
	struct conn_quota *next;
};

static volatile sig_atomic_t ticks_left;

static void set_ticking(bool on)
{
	const struct timeval tick = { 0, on ? WATCH_TICK_US : 0 };

	/* NOLINTNEXTLINE(bugprone-signal-handler): a plain system call on Linux. */
	setitimer(ITIMER_REAL, &(struct itimerval){ tick, tick }, NULL);
}

static void on_tick(int number)
{
	if (ticks_left && !--ticks_left)
		set_ticking(false);
}

void conn_quota_watch(void)
{
	static bool installed;

	if (!installed)
		installed = !sigaction(
			SIGALRM,
			&(struct sigaction){ .sa_handler = on_tick, .sa_flags = SA_RESTART }, NULL);
	if (!__atomic_exchange_n(&ticks_left, WATCH_TICKS, __ATOMIC_SEQ_CST))
		set_ticking(installed);
}

static bool may_read(struct wire_guard *guard)
{
	struct conn_quota *quota = (struct conn_quota *)guard;

	conn_quota_watch();
	for (size_t i = quota->closer_count; i--;)
		if (waitpid(quota->closers[i], NULL, WNOHANG))
			quota->closers[i] = quota->closers[--quota->closer_count];
	return quota->closer_count < CLOSERS_MAX;
}

/* None of these calls reaches a file system. */
static bool is_harmless(int fd)
{
	int type;

	return !getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) }) ||
	       fcntl(fd, F_GET_SEALS) >= 0 || !pidfd_send_signal(fd, 0, NULL, 0) || errno == ESRCH;
}

/*
 * Runs in a child that shares the agent's descriptors. A grandchild does the closing. While the
 * grandchild blocks it keeps all of them open, so if the agent dies, the child closes them to let
 * the next agent start.
 */
static int close_in_grandchild(int fd, pid_t agent)
{
	sigset_t signals;
	pid_t pid;

	sigfillset(&signals);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	prctl(PR_SET_PDEATHSIG, SIGHUP);
	pid = fork_into(CLONE_FILES, -1, NULL, NULL);
	if (pid <= 0)
		return close(fd);
	while (getppid() == agent) {
		if (waitpid(pid, NULL, WNOHANG))
			return 0;
		sigwaitinfo(&signals, NULL);
	}
	closefrom(0);
	return 0;
}

/*
 * Replaces a descriptor that no request can use with /dev/null, so that the request fails with its
 * own error.
 */
static int screen(struct wire_guard *guard, int fd)
{
	struct conn_quota *quota = (struct conn_quota *)guard;
	pid_t agent, closer;

	if (is_harmless(fd))
		return fd;
	agent = getpid();
	closer = fork_into(CLONE_FILES, -1, NULL, NULL);
	if (!closer)
		_exit(close_in_grandchild(fd, agent));
	if (closer < 0) {
		close(fd);
	} else {
		/* The number is free before close() waits. No worker must inherit it meanwhile. */
		while (fcntl(fd, F_GETFD) >= 0 && !waitpid(closer, NULL, WNOHANG))
			sched_yield();
		quota->closers[quota->closer_count++] = closer;
	}
	return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

struct wire_guard *conn_quota_guard(struct conn_quota **conn_quotas, uid_t uid)
{
	struct conn_quota *quota;

	LL_SEARCH_SCALAR(*conn_quotas, quota, uid, uid);
	if (!quota && (quota = malloc(sizeof(*quota)))) {
		*quota = (struct conn_quota){ { may_read, screen, UNFINISHED_BYTES_MAX }, uid };
		LL_PREPEND(*conn_quotas, quota);
	}
	return (struct wire_guard *)quota;
}

int conn_quota_enter(struct conn_quota **conn_quotas, uid_t uid, struct wire_guard **guard,
		     struct sbx_error *err)
{
	struct conn_quota *quota = (struct conn_quota *)conn_quota_guard(conn_quotas, uid);
	size_t most = CONNECTIONS_MAX;
	struct rlimit files;

	if (!quota)
		return error_memory(err);
	if (uid != geteuid() && !getrlimit(RLIMIT_NOFILE, &files) &&
	    files.rlim_cur / FDS_PER_CONNECTION < most)
		most = files.rlim_cur / FDS_PER_CONNECTION;
	if (quota->connections >= most)
		return error_set(err, SBX_ERR_LIMIT, "a user may have %zu connections to the agent",
				 most);
	if (!may_read(&quota->guard))
		return error_set(err, SBX_ERR_LIMIT,
				 "descriptors that you sent to the agent do not close");
	quota->connections++;
	*guard = &quota->guard;
	return 0;
}

void conn_quota_leave(struct wire_guard *guard)
{
	((struct conn_quota *)guard)->connections--;
}

void conn_quotas_done(struct conn_quota **conn_quotas)
{
	while (*conn_quotas) {
		struct conn_quota *quota = *conn_quotas;

		*conn_quotas = quota->next;
		free(quota);
	}
}
