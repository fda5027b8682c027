// SPDX-License-Identifier: MIT
#include "image/child.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/system.h"

#define STDIO_COUNT 3
#define EXIT_NOT_STARTED 127

static _Noreturn void run(const struct image_child *child, pid_t parent)
{
	const struct rlimit size = { child->file_size_max, child->file_size_max };
	int fds[STDIO_COUNT];

	signals_reset();
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent || fchdir(child->folder_fd))
		_exit(EXIT_NOT_STARTED);
	/* It fails only where the limit is lower already. */
	setrlimit(RLIMIT_FSIZE, &size);
	for (int i = 0; i < STDIO_COUNT; i++)
		fds[i] = fcntl(child->stdio[i] < 0 ? open("/dev/null", O_RDWR) : child->stdio[i],
			       F_DUPFD, STDIO_COUNT);
	for (int i = 0; i < STDIO_COUNT; i++)
		if (dup2(fds[i], i) < 0)
			_exit(EXIT_NOT_STARTED);
	if (!close_range(STDIO_COUNT, ~0U, 0))
		execve(child->argv[0], (char *const *)child->argv, child->env);
	_exit(EXIT_NOT_STARTED);
}

int image_child_start(struct image_child *child)
{
	pid_t parent = getpid(), pid = _Fork();

	if (!pid)
		run(child, parent);
	if (pid < 0)
		return -errno;
	child->pid = pid;
	return 0;
}

/* Where the program ignores SIGCHLD there is no status, and the child's output has to tell. */
int image_child_wait(struct image_child *child)
{
	int status = 0;

	TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
	child->pid = 0;
	return status;
}

void image_child_done(struct image_child *child)
{
	if (!child->pid)
		return;
	kill(child->pid, SIGKILL);
	image_child_wait(child);
}
