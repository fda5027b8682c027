// SPDX-License-Identifier: MIT
/*
 * A sandbox may have left symlinks among a repository's objects and refs. Git would follow them,
 * so Landlock holds it to its scope, for reading too. No shell or other program is within that.
 */
#include "workspace/worktree/gitrun.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/landlock_abi.h"
#include "base/system.h"

#define FS_READ (FS_READ_FILE | FS_READ_DIR)
#define FS_REPLACE (FS_WRITE_FILE | FS_MAKE_REG | FS_REMOVE_FILE)
#define FS_STORE (FS_READ | FS_REPLACE | FS_MAKE_DIR | FS_REMOVE_DIR)
#define FS_HANDLED (FS_REFER - 1) /* all that the first ABI has */

#define GRACE_MS 1000 /* for git to remove its lock files */
#define COMPLAINT_MAX 400
#define ENV_MAX 16

/* Statuses that git does not use. */
#define STATUS_TIMEOUT 124
#define STATUS_UNSTARTED 125
#define STATUS_KILLED 126

struct launch {
	const char *argv[GIT_ARGS_MAX + 2];
	const char *env[ENV_MAX + 1];
	struct buffer variables;
	const char *cwd;
	unsigned int timeout_ms;
	int fds[4]; /* stdio, then the ruleset */
};

static void launch_done(struct launch *launch)
{
	buffer_done(&launch->variables);
	for (size_t i = 0; i < ARRAY_SIZE(launch->fds); i++)
		close_fd(&launch->fds[i]);
}

/* Not from PATH, which often has folders that a sandbox wrote, such as a project's .venv/bin. */
static const char *find_program(void)
{
	static const char *const programs[] = { "/usr/local/bin/git", "/usr/bin/git", "/bin/git" };

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		if (!access(programs[i], X_OK))
			return programs[i];
	return NULL;
}

/* What is absent needs no grant, and one on a symlink gives nothing. */
static int grant(int ruleset, int dir_fd, const char *path, int flags, uint64_t rights)
{
	auto_close int fd = openat(dir_fd, path, O_PATH | O_CLOEXEC | flags);
	struct path_rule rule = { rights, fd };

	if (fd < 0)
		return errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
	return syscall(SYS_landlock_add_rule, ruleset, RULE_PATH, &rule, 0) < 0 ? -errno : 0;
}

static int open_ruleset(const struct git_scope *scope, const char *program)
{
	static const char *const libraries[] = { "/lib", "/lib64", "/usr/lib", "/usr/lib64",
						 "/usr/local/lib" };
	static const char *const stores[] = { "objects", "refs", "reftable" };
	const struct ruleset_attributes handled = { FS_HANDLED };
	const int exact = O_DIRECTORY | O_NOFOLLOW;
	const uint64_t common_rights = FS_READ | (scope->deletes_refs ? FS_REPLACE : 0);
	auto_close int fd = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	int ret = fd < 0 ? -errno : grant(fd, AT_FDCWD, program, 0, FS_READ_FILE | FS_EXECUTE);

	for (size_t i = 0; !ret && i < ARRAY_SIZE(libraries); i++)
		ret = grant(fd, AT_FDCWD, libraries[i], O_DIRECTORY, FS_READ_FILE | FS_EXECUTE);
	ret = ret ?: grant(fd, AT_FDCWD, "/etc/ld.so.cache", 0, FS_READ_FILE);
	ret = ret ?: grant(fd, AT_FDCWD, "/etc/localtime", 0, FS_READ_FILE);
	ret = ret ?: grant(fd, AT_FDCWD, "/dev/urandom", 0, FS_READ_FILE);
	ret = ret ?: grant(fd, AT_FDCWD, "/dev/null", 0, FS_READ_FILE | FS_WRITE_FILE);
	if (scope->as_user)
		return ret ?: grant(fd, AT_FDCWD, "/", 0, FS_READ) ?: take_fd(&fd);
	ret = ret ?: grant(fd, AT_FDCWD, scope->folder, exact, FS_STORE);
	if (!ret && scope->also_read)
		ret = grant(fd, AT_FDCWD, scope->also_read, exact, FS_READ);
	if (!ret && scope->tree)
		ret = grant(fd, AT_FDCWD, scope->tree, exact, FS_STORE | FS_MAKE_SYM);
	ret = ret ?: grant(fd, scope->common_fd, ".", exact, common_rights);
	for (size_t i = 0; !ret && i < ARRAY_SIZE(stores); i++)
		ret = grant(fd, scope->common_fd, stores[i], exact, FS_STORE);
	return ret ?: take_fd(&fd);
}

static void add_variable(struct buffer *variables, const char *key, const char *value)
{
	buffer_printf(variables, "%s=", key);
	buffer_add_string(variables, value);
}

static int set_environment(struct launch *launch, const struct git_scope *scope)
{
	static const char *const identity[][2] = {
		{ "GIT_AUTHOR_NAME", "sbx" },
		{ "GIT_AUTHOR_EMAIL", "sbx@localhost" },
		{ "GIT_COMMITTER_NAME", "sbx" },
		{ "GIT_COMMITTER_EMAIL", "sbx@localhost" },
	};
	static const char *const users[] = { "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL",
					     "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM" };
	struct buffer *variables = &launch->variables;
	size_t count = 0;

	add_variable(variables, "GIT_DIR", scope->folder);
	if (scope->tree)
		add_variable(variables, "GIT_WORK_TREE", scope->tree);
	for (size_t i = 0; scope->as_user && i < ARRAY_SIZE(users); i++)
		if (getenv(users[i]))
			add_variable(variables, users[i], getenv(users[i]));
	if (!scope->as_user)
		add_variable(variables, "GIT_CONFIG_NOSYSTEM", "1");
	add_variable(variables, "GIT_ATTR_NOSYSTEM", "1");
	add_variable(variables, "GIT_NO_REPLACE_OBJECTS", "1");
	for (size_t i = 0; i < ARRAY_SIZE(identity); i++) {
		const char *value = getenv(identity[i][0]);

		add_variable(variables, identity[i][0], value && *value ? value : identity[i][1]);
	}
	if (variables->failed)
		return -ENOMEM;
	for (size_t at = 0; at < variables->size; at += strlen(variables->data + at) + 1)
		launch->env[count++] = variables->data + at;
	return 0;
}

/*
 * Takes FD, which may be an error, and stores it at INDEX, renumbered above the descriptors that
 * the child is going to fill.
 */
static int set_fd(struct launch *launch, int index, int fd)
{
	if (fd < 0)
		return fd;
	launch->fds[index] = fcntl(fd, F_DUPFD_CLOEXEC, (int)ARRAY_SIZE(launch->fds));
	close_fd(&fd);
	return launch->fds[index] < 0 ? -errno : 0;
}

static int launch_init(struct launch *launch, const struct git_scope *scope,
		       const char *const *args, struct sbx_error *err)
{
	int ret;

	launch->argv[0] = find_program();
	if (!launch->argv[0]) {
		ret = error_set(err, SBX_ERR_NOT_FOUND, "git is not in /usr/bin or /usr/local/bin");
		error_hint(err, "install git");
		return ret;
	}
	for (size_t i = 0; i < GIT_ARGS_MAX && args[i]; i++)
		launch->argv[i + 1] = args[i];
	launch->cwd = scope->tree ?: scope->folder;
	launch->timeout_ms = scope->timeout_ms;
	ret = set_environment(launch, scope);
	for (int index = 0; !ret && index < 3; index++)
		ret = set_fd(launch, index,
			     !index && scope->input_fd ? fcntl(scope->input_fd, F_DUPFD_CLOEXEC, 0)
						       : memfd_from("", 0));
	if (ret)
		return error_system(err, ret, "cannot start git");
	ret = set_fd(launch, 3, open_ruleset(scope, launch->argv[0]));
	return ret ? error_system(err, ret, "cannot confine git with Landlock") : 0;
}

/* The children are copies of a program that may have threads, so they make only system calls. */
static _Noreturn void fail_start(void)
{
	const char *cause = strerrordesc_np(errno) ?: "";

	file_write_fd(STDERR_FILENO, cause, strlen(cause));
	_exit(STATUS_UNSTARTED);
}

/* Under no_new_privs, exec gives root none of the capabilities back. */
static _Noreturn void become_git(void *context)
{
	const struct launch *launch = context;
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	signals_reset();
	if (!prctl(PR_SET_PDEATHSIG, SIGKILL) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	    !syscall(SYS_capset, &header, none) && !syscall(SYS_landlock_restrict_self, 3, 0) &&
	    !close(3) && !chdir(launch->cwd))
		execve(launch->argv[0], (char *const *)launch->argv, (char *const *)launch->env);
	fail_start();
}

static bool child_ends_within(unsigned int ms)
{
	const struct timespec limit = { ms / 1000, ms % 1000 * 1000000L };
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	return TEMP_FAILURE_RETRY(sigtimedwait(&set, NULL, &limit)) == SIGCHLD;
}

static _Noreturn void supervise(struct launch *launch)
{
	const struct sigaction action = { .sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP };
	int status = 0;
	pid_t pid;

	for (int fd = 0; fd < (int)ARRAY_SIZE(launch->fds); fd++)
		if (dup2(launch->fds[fd], fd) < 0)
			fail_start();
	/* In a group of its own, so that Ctrl-C does not end git halfway through saving work. */
	if (close_range(ARRAY_SIZE(launch->fds), ~0U, 0) || sigaction(SIGCHLD, &action, NULL) ||
	    setpgid(0, 0))
		fail_start();
	pid = vfork_into(-1, (const uint64_t[2]){ 0 }, become_git, launch);
	if (pid < 0)
		fail_start();
	if (!child_ends_within(launch->timeout_ms)) {
		kill(pid, SIGTERM);
		if (!child_ends_within(GRACE_MS))
			kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
		_exit(STATUS_TIMEOUT);
	}
	_exit(waitpid(pid, &status, 0) == pid && WIFEXITED(status) ? WEXITSTATUS(status)
								   : STATUS_KILLED);
}

/*
 * The program around the library may ignore SIGCHLD or reap every child. Neither reaches a child
 * that has no exit signal, but exec would give it one, so git is that child's child.
 */
static int launch_wait(struct launch *launch)
{
	struct clone_args args = { 0 };
	sigset_t all, before;
	int status;
	long pid;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pid = syscall(SYS_clone3, &args, sizeof(args));
	if (!pid)
		supervise(launch);
	status = -errno;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (pid < 0)
		return status;
	if (TEMP_FAILURE_RETRY(waitpid((pid_t)pid, &status, __WALL)) < 0)
		return -errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_KILLED;
}

static const char *describe_status(int status)
{
	if (status == STATUS_UNSTARTED)
		return "did not start";
	return status == STATUS_KILLED ? "was killed" : "failed";
}

static int fail_status(const struct launch *launch, int status, struct sbx_error *err)
{
	char text[COMPLAINT_MAX + 1] = "";
	ssize_t size = pread(launch->fds[STDERR_FILENO], text, COMPLAINT_MAX, 0);

	if (status == STATUS_TIMEOUT)
		return error_set(err, SBX_ERR_TIMEOUT, "git %s did not finish within %g s",
				 launch->argv[1], launch->timeout_ms / 1000.0);
	if (size > 0 && text[size - 1] == '\n')
		text[size - 1] = '\0';
	for (char *at = text; (at = strchr(at, '\n'));)
		*at = ' ';
	return error_set(err, SBX_ERR_IO, "git %s %s%s%s", launch->argv[1], describe_status(status),
			 *text ? ": " : "", text);
}

static int read_output(int fd, struct buffer *out)
{
	int ret;

	buffer_resize(out, 0);
	ret = lseek(fd, 0, SEEK_SET) < 0 ? -errno : file_read_fd(fd, GIT_OUTPUT_MAX, out);
	if (!ret)
		buffer_resize(out, out->size - (out->size && out->data[out->size - 1] == '\n'));
	return ret;
}

/* Returns git's status, if that is at most STATUS_MAX. */
static int run(const struct git_scope *scope, const char *const *args, int status_max,
	       struct buffer *out, struct sbx_error *err)
{
	auto_cleanup(launch_done) struct launch launch = { .fds = { -1, -1, -1, -1 } };
	int ret = launch_init(&launch, scope, args, err);
	int status;

	if (ret)
		return ret;
	status = launch_wait(&launch);
	if (status < 0)
		return error_system(err, status, "cannot run git");
	if (status > status_max)
		return fail_status(&launch, status, err);
	ret = out ? read_output(launch.fds[STDOUT_FILENO], out) : 0;
	return ret ? error_system(err, ret, "cannot read the output of git %s", args[0]) : status;
}

int git_run(const struct git_scope *scope, const char *const *args, struct buffer *out,
	    struct sbx_error *err)
{
	return run(scope, args, 0, out, err);
}

int git_feed(const struct git_scope *scope, const char *const *args, const struct buffer *input,
	     struct buffer *out, struct sbx_error *err)
{
	auto_close int fd = input->failed ? -ENOMEM : memfd_from(input->data ?: "", input->size);
	struct git_scope fed = *scope;

	if (fd < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return error_system(err, fd < 0 ? fd : errno, "cannot start git");
	fed.input_fd = fd;
	return git_run(&fed, args, out, err);
}

int git_ask(const struct git_scope *scope, const char *const *args, struct buffer *out,
	    struct sbx_error *err)
{
	int status = run(scope, args, 1, out, err);

	return status < 0 ? status : !status;
}
