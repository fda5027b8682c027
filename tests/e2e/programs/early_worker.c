// SPDX-License-Identifier: MIT
/*
 * Stands in for sbx-worker, and notes what a library could do before that confines itself. Beside
 * it, the symlink `asked` names a link in the host's /proc, and `seen` gets the answer.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "protocol/worker_start.h"

int main(void)
{
	int traces = prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_SYS_PTRACE, 0, 0);
	int fd = openat(WORKER_FD_PROGRAMS, "seen", O_WRONLY | O_CLOEXEC);
	char asked[PATH_MAX] = "", target[PATH_MAX];

	if (fd < 0 || readlinkat(WORKER_FD_PROGRAMS, "asked", asked, sizeof(asked) - 1) < 0)
		return 1;
	if (readlinkat(WORKER_FD_HOST_PROC, asked, target, sizeof(target)) < 0)
		return dprintf(fd, "traces=%d %s", traces, strerror(errno)) < 0;
	return dprintf(fd, "traces=%d read", traces) < 0;
}
