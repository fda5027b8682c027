// SPDX-License-Identifier: MIT
#include "lib/launch.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/host.h"
#include "base/install.h"
#include "base/path.h"

/* Where the agent expects its connection. */
#define CLIENT_FD 3

/* The caller's other variables may hold secrets, of which no agent needs a copy. */
static const char *const variables[] = { "HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "SBX_DEBUG",
					 "LD_LIBRARY_PATH" };

static void choose_variables(char **env)
{
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		char *value = secure_getenv(variables[i]);

		if (value)
			*env++ = value - strlen(variables[i]) - 1;
	}
	*env = NULL;
}

/* In a session of its own, so that the terminal's signals reach the command through the client. */
static int spawn_agent(const char *program, char **argv, bool lasting, int fd, pid_t *pid)
{
	char *env[ARRAY_SIZE(variables) + 1];
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int ret;

	choose_variables(env);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	posix_spawn_file_actions_init(&actions);
	ret = posix_spawn_file_actions_adddup2(&actions, fd, CLIENT_FD);
	ret = ret ?: posix_spawn_file_actions_addclosefrom_np(&actions, CLIENT_FD + 1);
	ret = ret ?: posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDWR, 0);
	ret = ret ?: posix_spawn_file_actions_adddup2(&actions, 0, 1);
	if (!ret && (lasting || !getenv("SBX_DEBUG")))
		ret = posix_spawn_file_actions_adddup2(&actions, 0, 2);
	if (!ret && lasting)
		ret = posix_spawn_file_actions_addchdir_np(&actions, "/");
	ret = ret ?: posix_spawn(pid, program, &actions, &attributes, argv, env);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -ret;
}

/* The agent explains what a filter refuses, but posix_spawn() itself may need clone3(). */
static int spawn_error(const char *program, int errnum, struct sbx_error *err)
{
	int ret;

	if (errnum != -EPERM || syscall(SYS_clone3, NULL, 0) == 0 || errno != EPERM)
		return error_system(err, errnum, "cannot start %s", program);
	ret = error_set(err, SBX_ERR_UNENFORCEABLE,
			"no sandbox can start here: a seccomp filter refuses clone3");
	error_hint(err, "allow it, or give the container `--security-opt seccomp=unconfined`");
	return ret;
}

static int launch(bool lasting, const char *enforcer, pid_t *pid, struct sbx_error *err)
{
	const char *named = secure_getenv("SBX_CONFIG");
	auto_free char *config = named && *named ? path_absolute(named) : NULL;
	auto_free char *program = install_find(INSTALL_AGENT);
	auto_cleanup(close_pair) int pair[2] = { -1, -1 };
	char *argv[] = { "sbxd",
			 lasting ? "--on-demand" : "--private",
			 "--enforcer",
			 (char *)enforcer,
			 config ? "--config" : NULL,
			 config,
			 NULL };
	int ret = host_check_outside(err);

	if (ret)
		return ret;
	if (named && *named && !config)
		return error_system(err, errno, "cannot find %s", named);
	if (!program)
		return error_set(err, SBX_ERR_UNAVAILABLE,
				 "no agent runs, and this installation lacks " INSTALL_AGENT);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_system(err, errno, "cannot start an agent");
	ret = spawn_agent(program, argv, lasting, pair[1], pid);
	return ret ? spawn_error(program, ret, err) : take_fd(&pair[0]);
}

int launch_private_agent(const char *enforcer, pid_t *pid, struct sbx_error *err)
{
	return launch(false, enforcer, pid, err);
}

int launch_user_agent(const char *enforcer, struct sbx_error *err)
{
	pid_t pid = 0;
	int fd = launch(true, enforcer, &pid, err);

	/* It forks at once, and the child goes on. */
	if (fd >= 0)
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return fd;
}
