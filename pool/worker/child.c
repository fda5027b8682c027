// SPDX-License-Identifier: MIT
#include "pool/worker/child.h"

#include <alloca.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/wasm.h"

#define EXIT_OWN_FAILURE 125
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
#define ERRNO_MODULE EMEDIUMTYPE /* which execve() never gives */
#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

void child_send_notes(const struct child *child)
{
	/* If the worker no longer reads, there is nobody to report a failure to. */
	if (child->notes_fd >= 0 && write(child->notes_fd, &child->notes, sizeof(child->notes)) < 0)
		return;
}

static __attribute__((noreturn)) void die(struct child *child, int status, const char *what,
					  const char *name, int errnum)
{
	snprintf(child->notes.error, sizeof(child->notes.error), "%s%.300s: %s", what, name,
		 status == EXIT_NOT_FOUND ? "command not found" : strerrordesc_np(errnum));
	child_send_notes(child);
	_exit(status);
}

void child_fail(struct child *child, const char *what, int ret)
{
	die(child, EXIT_OWN_FAILURE, what, "", -ret);
}

void child_list_descriptors(struct child *child)
{
	const struct launch *launch = child->launch;

	memcpy(child->fds, launch->stdio, sizeof(launch->stdio));
	memcpy(child->fds + STDIO_COUNT, launch->passed.fds, launch->passed.count * sizeof(int));
	child->fd_count = STDIO_COUNT + launch->passed.count;
}

/* Moves *FD away if it has that NUMBER. */
static int make_way(int *fd, int number)
{
	int moved = *fd == number ? fcntl(*fd, F_DUPFD_CLOEXEC, STDIO_COUNT) : *fd;

	if (moved < 0 && *fd >= 0)
		return -errno;
	*fd = moved;
	return 0;
}

static int place_passed(struct child *child, size_t index)
{
	int number = child->launch->passed.numbers[index - STDIO_COUNT];
	int ret = make_way(&child->notes_fd, number) ?: make_way(&child->stand_in_fd, number);

	for (size_t i = index; !ret && i < child->fd_count; i++)
		ret = make_way(&child->fds[i], number);
	if (ret)
		return ret;
	return dup2(child->fds[index], number) < 0 ? -errno : 0;
}

/* The lowest descriptor from FIRST on that has to stay open, or INT_MAX. */
static int next_kept(const struct child *child, int first)
{
	const struct passed *passed = &child->launch->passed;
	int kept = child->notes_fd >= first ? child->notes_fd : INT_MAX;

	if (child->stand_in_fd >= first && child->stand_in_fd < kept)
		kept = child->stand_in_fd;
	for (size_t i = 0; i < passed->count; i++)
		if (passed->numbers[i] >= first && passed->numbers[i] < kept)
			kept = passed->numbers[i];
	return kept;
}

static int close_others(const struct child *child)
{
	int first = STDIO_COUNT;

	for (int kept; (kept = next_kept(child, first)) != INT_MAX; first = kept + 1)
		if (kept > first && close_range(first, kept - 1, 0) < 0)
			return -errno;
	return close_range(first, ~0U, 0) < 0 ? -errno : 0;
}

/* The worker's own stdio is open, so what it received lies above it. */
static int place_descriptors(struct child *child)
{
	int ret = 0;

	for (int fd = 0; fd < STDIO_COUNT; fd++) {
		if (child->fds[fd] < 0)
			close(fd);
		else if (dup2(child->fds[fd], fd) < 0)
			return -errno;
	}
	for (size_t i = STDIO_COUNT; !ret && i < child->fd_count; i++)
		ret = place_passed(child, i);
	return ret ?: close_others(child);
}

int child_lower_limit(int resource, uint64_t soft, uint64_t hard)
{
	struct rlimit limit;

	if (!soft)
		return 0;
	if (getrlimit(resource, &limit) < 0)
		return -errno;
	limit.rlim_max = hard < limit.rlim_max ? hard : limit.rlim_max;
	limit.rlim_cur = soft < limit.rlim_max ? soft : limit.rlim_max;
	return setrlimit(resource, &limit) < 0 ? -errno : 0;
}

static int set_limits(struct child *child)
{
	const struct spec_limits *limits = &child->limits;
	uint64_t seconds = (limits->cpu_time_ms + 999) / 1000;
	int ret = child_lower_limit(RLIMIT_CPU, seconds, seconds + 1);

	ret = ret ?: child_lower_limit(RLIMIT_NOFILE, limits->open_files, limits->open_files);
	ret = ret ?: child_lower_limit(RLIMIT_DATA, limits->memory, limits->memory);
	return ret ?: child_lower_limit(RLIMIT_NPROC, limits->pids, limits->pids);
}

static int start_session(struct child *child)
{
	umask(child->launch->umask);
	return setsid() < 0 ? -errno : 0;
}

/*
 * The kernel drops a terminal's stop signals for a process group that has no parent in its session.
 * So on a terminal, this process stays behind as that parent, and passes on stops and the status.
 */
static __attribute__((noreturn)) void lead_session(struct child *child)
{
	int terminal = child->launch->terminal;

	child_send_notes(child);
	while (waitpid(child->notes.pid, &child->notes.status, WUNTRACED) > 0 &&
	       WIFSTOPPED(child->notes.status))
		kill(getpid(), SIGSTOP);
	/* The leader's exit hangs up the foreground, where a server may have been left. */
	tcsetpgrp(terminal, getpid());
	child->notes.has_status = true;
	child_send_notes(child);
	_exit(0);
}

static int take_terminal(struct child *child)
{
	int terminal = child->launch->terminal;
	sigset_t signals;

	if (terminal < 0)
		return 0;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTTOU);
	if (ioctl(terminal, TIOCSCTTY, 0) < 0 || sigprocmask(SIG_BLOCK, &signals, NULL) < 0)
		return -errno;
	child->notes.pid = _Fork();
	if (child->notes.pid > 0)
		lead_session(child);
	return child->notes.pid < 0 || setpgid(0, 0) < 0 || tcsetpgrp(terminal, getpid()) < 0
		       ? -errno
		       : 0;
}

static int unblock_signals(struct child *child)
{
	sigset_t blocked;

	if (child->stand_in)
		sigfillset(&blocked);
	else
		sigemptyset(&blocked);
	return sigprocmask(SIG_SETMASK, &blocked, NULL) < 0 ? -errno : 0;
}

/* ERRNUM is from the exec of PATH. With the executable bit, EACCES was the policy's verdict. */
static bool is_module(const char *path, int errnum)
{
	char head[WASM_MAGIC_SIZE];
	auto_close int fd = -1;
	struct stat st;

	if (errnum == ENOEXEC ||
	    (errnum == EACCES && !stat(path, &st) && S_ISREG(st.st_mode) && !(st.st_mode & 0111)))
		fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	return fd >= 0 && read(fd, head, sizeof(head)) == sizeof(head) &&
	       !memcmp(head, WASM_MAGIC, sizeof(head));
}

/* Returns the errno. A file without a #! line is a shell script, as for execvp(). */
static int try_exec(const struct launch *launch, const char *path)
{
	const char **with_shell;
	size_t count = 0;
	int errnum;

	execve(path, (char *const *)launch->argv, (char *const *)launch->env);
	errnum = errno;
	if (is_module(path, errnum))
		return ERRNO_MODULE;
	if (errnum != ENOEXEC)
		return errnum;
	while (launch->argv[count])
		count++;
	/* alloca(), as the heap may be the worker's. The kernel just accepted a list this long. */
	with_shell = alloca((count + 2) * sizeof(*with_shell));
	memcpy(with_shell + 1, launch->argv, (count + 1) * sizeof(*with_shell));
	with_shell[0] = "/bin/sh";
	with_shell[1] = path;
	execve(with_shell[0], (char *const *)with_shell, (char *const *)launch->env);
	return errno;
}

static const char *search_path(const struct launch *launch)
{
	for (const char *const *entry = launch->env; *entry; entry++)
		if (!strncmp(*entry, "PATH=", 5))
			return *entry + 5;
	return DEFAULT_PATH;
}

/* As in a shell, a folder that cannot be searched does not turn "not found" into "denied". */
static int search_and_exec(const struct launch *launch)
{
	const char *folder = search_path(launch);
	int errnum = ENOENT;

	for (size_t size;; folder += size + 1) {
		char path[PATH_MAX];
		struct stat st;

		size = strcspn(folder, ":");
		if (snprintf(path, sizeof(path), "%.*s%s%s", (int)size, folder, size ? "/" : "",
			     launch->argv[0]) < (int)sizeof(path) &&
		    !stat(path, &st) && !S_ISDIR(st.st_mode))
			errnum = try_exec(launch, path);
		if (!folder[size] || (errnum != ENOENT && errnum != EACCES))
			return errnum;
	}
}

void child_finish(struct child *child)
{
	static const struct {
		int (*run)(struct child *child);
		const char *what;
	} steps[] = {
		{ place_descriptors, "cannot pass the descriptors" },
		{ start_session, "cannot start a session" },
		{ take_terminal, "cannot take the terminal" },
		{ set_limits, "cannot set the limits" },
		{ unblock_signals, "cannot unblock signals" },
	};
	const struct launch *launch = child->launch;
	int ret;

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		ret = steps[i].run(child);
		if (ret)
			child_fail(child, steps[i].what, ret);
	}
	if (child->stand_in) {
		child->stand_in(child);
		_exit(EXIT_OWN_FAILURE);
	}
	if (chdir(launch->cwd) < 0)
		die(child, EXIT_OWN_FAILURE, "cannot enter ", launch->cwd, errno);
	if (launch->body)
		_exit(launch->body(launch->context));
	ret = strchr(launch->argv[0], '/') ? try_exec(launch, launch->argv[0])
					   : search_and_exec(launch);
	child->notes.is_module = ret == ERRNO_MODULE;
	die(child, ret == ENOENT || ret == ENOTDIR ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE, "",
	    launch->argv[0], ret);
}

/* On a terminal two processes write notes, in any order. */
bool child_read_notes(int notes_fd, struct launch_notes *notes)
{
	struct launch_notes more;
	ssize_t size = 0;

	while (notes_fd >= 0 && (size = read(notes_fd, &more, sizeof(more))) == sizeof(more)) {
		if (more.error[0]) {
			memcpy(notes->error, more.error, sizeof(more.error) - 1);
			notes->is_module = more.is_module;
		}
		if (more.guest.ended) {
			notes->guest = more.guest;
		} else if (!more.error[0]) {
			notes->pid = more.pid;
			notes->status = more.status;
			notes->has_status = more.has_status;
		}
	}
	return !size;
}

void child_signal(pid_t pid, const struct launch_notes *notes, int number, bool group)
{
	pid_t target = notes->pid > 1 ? notes->pid : pid;

	/* A command that has only just been forked has no group yet. */
	if (!group || kill(-target, number) < 0)
		kill(target, number);
	if (number == SIGCONT)
		kill(pid, SIGCONT);
}
