// SPDX-License-Identifier: MIT
#include "host.h"

#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

bool in_guest(void)
{
	return strcmp(getenv("SBX_TEST_HOST") ?: "native", "native") != 0;
}

const char *enforcer_under_test(void)
{
	return getenv("SBX_TEST_ENFORCER") ?: "landlock";
}

bool under_bpf(void)
{
	return !strcmp(enforcer_under_test(), "bpf");
}

const char *build_folder(void)
{
	return getenv("SBX_BUILD") ?: "build";
}

pid_t fork_bound(int signal)
{
	pid_t pid;

	fflush(stdout);
	pid = must(fork());
	if (!pid)
		prctl(PR_SET_PDEATHSIG, signal);
	return pid;
}

pid_t spawn_bound(int signal, int fd, const char *const *argv)
{
	pid_t pid = fork_bound(signal);

	if (pid)
		return pid;
	/* The selftests run without one. */
	umask(022);
	if (fd >= 0)
		dup2(fd, STDERR_FILENO);
	execv(argv[0], (char **)argv);
	perror(argv[0]);
	_exit(127);
}

int await_exit(pid_t pid)
{
	int status = -1;

	must(waitpid(pid, &status, 0));
	return status;
}

char *format_text(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	must(vasprintf(&text, format, args));
	va_end(args);
	return text;
}
