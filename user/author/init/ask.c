// SPDX-License-Identifier: MIT
/*
 * Package managers, and the shims of version managers, run what the current folder tells them to.
 * So a tool is asked in "/", with nothing in its environment that leads into the workspace.
 */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "author/init/init.h"
#include "base/path.h"
#include "base/system.h"

#define ANSWER_MAX (1U << 20)
#define EXIT_NOT_STARTED 127

static bool leads_into(const char *path, const char *workspace)
{
	auto_free char *real = realpath(path, NULL);

	return path_is_within(path, workspace) || (real && path_is_within(real, workspace));
}

/* Adds the folders of PATH that lie outside the workspace, with colons between them. */
static void list_safe_folders(const struct draft *draft, struct buffer *out)
{
	auto_free char *copy = strdup(getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin");

	for (char *folder, *rest = copy; (folder = strsep(&rest, ":"));)
		if (folder[0] == '/' && !leads_into(folder, draft->workspace))
			buffer_printf(out, "%s%s", out->size ? ":" : "", folder);
}

static char *find_program(const struct draft *draft, const char *name)
{
	auto_buffer struct buffer folders = { 0 };

	list_safe_folders(draft, &folders);
	for (char *folder, *rest = folders.data; (folder = strsep(&rest, ":"));) {
		auto_free char *path = path_join(folder, name);
		struct stat st;

		if (path && !stat(path, &st) && S_ISREG(st.st_mode) && !access(path, X_OK) &&
		    !leads_into(path, draft->workspace))
			return take_ptr(&path);
	}
	return NULL;
}

bool tool_exists(const struct draft *draft, const char *name)
{
	auto_free char *path = find_program(draft, name);

	return path;
}

/*
 * Whether a variable points into the workspace, as PYTHONPATH, NODE_OPTIONS or an active virtual
 * environment may.
 */
static bool mentions_workspace(const struct draft *draft, const char *entry)
{
	auto_free char *copy = strdup(entry);
	const char *whole = strchr(entry, '=');

	if (!copy || (whole && whole[1] == '/' && leads_into(whole + 1, draft->workspace)))
		return true;
	for (char *word, *rest = copy; (word = strsep(&rest, "=:, \"'"));)
		if (word[0] == '/' && leads_into(word, draft->workspace))
			return true;
	return false;
}

static int set_environment(const struct draft *draft, const char *const *settings)
{
	auto_buffer struct buffer folders = { 0 };
	char **caller = environ;

	list_safe_folders(draft, &folders);
	environ = NULL;
	for (; caller && *caller; caller++)
		if (!mentions_workspace(draft, *caller) && putenv(*caller))
			return -ENOMEM;
	for (; settings && *settings; settings++)
		if (putenv((char *)*settings))
			return -ENOMEM;
	return folders.failed || setenv("PATH", folders.data ?: "/", 1) ? -ENOMEM : 0;
}

/*
 * Stops update checks and downloads. The tool is the user's own, so this is not a security
 * boundary.
 */
static int refuse_network(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_UNIX, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { ARRAY_SIZE(steps), steps };

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

static bool prepare_child(const struct draft *draft, const char *const *settings, int out)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	signals_reset();
	return null >= 0 && setsid() >= 0 && !prctl(PR_SET_PDEATHSIG, SIGKILL) &&
	       dup2(out, STDOUT_FILENO) >= 0 && dup2(null, STDIN_FILENO) >= 0 &&
	       dup2(null, STDERR_FILENO) >= 0 && !chdir("/") && !set_environment(draft, settings) &&
	       !refuse_network();
}

/* Reads until the tool exits, even if a process that it started keeps the pipe open. */
static int collect(const struct draft *draft, pid_t pid, int out, struct buffer *answer)
{
	auto_close int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	struct pollfd fds[] = { { out, POLLIN }, { pidfd, POLLIN } };
	uint64_t start_us = clock_now_us();

	if (pidfd < 0)
		return -errno;
	for (;;) {
		uint64_t spent_ms = (clock_now_us() - start_us) / 1000;
		uint64_t left_ms = draft->patience_ms - spent_ms;
		char chunk[4096];
		ssize_t got;

		if (spent_ms >= draft->patience_ms)
			return -ETIMEDOUT;
		if (poll(fds, ARRAY_SIZE(fds), left_ms < INT32_MAX ? (int)left_ms : INT32_MAX) < 0)
			return -errno;
		if (!fds[0].revents && fds[1].revents)
			return answer->failed ? -ENOMEM : 0;
		got = fds[0].revents ? read(out, chunk, sizeof(chunk)) : 0;
		if (got > 0)
			buffer_add(answer, chunk, got);
		else if (fds[0].revents)
			fds[0].fd = -1;
		if (answer->size > ANSWER_MAX)
			return -EFBIG;
	}
}

static int run(const struct draft *draft, const char *program, const char *const *argv,
	       const char *const *settings, struct buffer *answer)
{
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	int ret, status;
	pid_t pid;

	/* The caller may have left it ignored, which would lose the exit status. */
	signal(SIGCHLD, SIG_DFL);
	fd_fill_stdio();
	pid = pipe2(ends, O_CLOEXEC) ? -1 : fork();
	if (pid < 0)
		return -errno;
	if (!pid) {
		if (prepare_child(draft, settings, ends[1])) {
			/* An interpreter finds its installation from its own path. */
			const char *words[16] = { program };

			for (size_t i = 1; argv[i] && i < ARRAY_SIZE(words) - 1; i++)
				words[i] = argv[i];
			execv(program, (char *const *)words);
		}
		_exit(EXIT_NOT_STARTED);
	}
	close_fd(&ends[1]);
	ret = collect(draft, pid, ends[0], answer);
	kill(pid, SIGKILL);
	kill(-pid, SIGKILL);
	if (waitpid(pid, &status, 0) < 0)
		return -errno;
	if (ret)
		return ret;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static const char *describe_failure(int error)
{
	if (error == -ETIMEDOUT)
		return "it took too long";
	if (error == -EFBIG)
		return "its answer is too long";
	return strerror(-error);
}

int tool_ask(struct draft *draft, const char *const *argv, const char *const *settings,
	     struct buffer *answer)
{
	auto_free char *program = find_program(draft, argv[0]);
	int ret = program ? run(draft, program, argv, settings, answer) : -ENOENT;

	if (!program)
		draft_note(
			draft,
			"%s was not asked for its settings: it is not on PATH outside the workspace.",
			argv[0]);
	else if (ret < 0)
		draft_note(draft, "%s did not give its settings: %s.", argv[0],
			   describe_failure(ret));
	buffer_add_text(answer, "");
	if (ret)
		return ret;
	return answer->failed ? -ENOMEM : 0;
}
