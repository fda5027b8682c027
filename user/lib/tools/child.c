// SPDX-License-Identifier: MIT
#include "lib/tools/child.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "base/system.h"

#define GRACE_MS 500

static int spawn(pid_t *pid, struct json_object *settings, int input_fd, int output_fd)
{
	auto_free const char **argv = field_texts(settings, "argv");
	auto_free const char **env = field_texts(settings, "env");
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;
	int ret;

	if (!argv || !env)
		return ENOMEM;
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawn_file_actions_init(&actions);
	ret = posix_spawn_file_actions_adddup2(&actions, input_fd, STDIN_FILENO);
	ret = ret ?: posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
	ret = ret ?: posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	ret = ret ?: posix_spawn_file_actions_addchdir_np(&actions, field_text(settings, "cwd"));
	if (!ret)
		ret = posix_spawnp(pid, argv[0], &actions, &attributes, (char *const *)argv,
				   (char *const *)env);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return ret;
}

int tool_child_start(struct tool_child *child, struct json_object *settings, struct sbx_error *err)
{
	struct json_object *argv = field_get(settings, "argv", json_type_array);
	auto_cleanup(close_pair) int input[2] = { -1, -1 };
	auto_cleanup(close_pair) int output[2] = { -1, -1 };
	int ret = pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0 ? errno : 0;

	ret = ret ?: fd_set_nonblocking(input[1]);
	ret = ret ?: fd_set_nonblocking(output[0]);
	ret = ret ?: spawn(&child->pid, settings, input[0], output[1]);
	if (ret) {
		error_system(err, ret, "cannot start %s in %s",
			     json_object_get_string(json_object_array_get_idx(argv, 0)),
			     field_text(settings, "cwd"));
		err->code = SBX_ERR_UNAVAILABLE;
		return -ECHILD;
	}
	child->pidfd = pidfd_open(child->pid, 0);
	child->input_fd = take_fd(&input[1]);
	child->output_fd = take_fd(&output[0]);
	return 0;
}

static bool ends_in_time(const struct tool_child *child)
{
	return poll(&(struct pollfd){ child->pidfd, POLLIN }, 1, GRACE_MS) > 0;
}

int tool_child_end(struct tool_child *child)
{
	int status = 0;

	close_fd(&child->input_fd);
	if (!ends_in_time(child) && !kill(-child->pid, SIGTERM))
		ends_in_time(child);
	/* Before the child is reaped, while its process group ID cannot be reused. */
	kill(-child->pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
	close_fd(&child->output_fd);
	close_fd(&child->pidfd);
	return status;
}
