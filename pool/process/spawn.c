// SPDX-License-Identifier: MIT
#include "pool/process/spawn.h"

#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/system.h"
#include "pool/process/confine.h"
#include "pool/process/obstacles.h"
#include "protocol/wire.h"

#define DISCARD_MS 100

/* Only a supervisor has a use for the table, which can be large. */
static int pack_spec(const struct spec *spec)
{
	auto_buffer struct buffer bytes = { 0 };

	if (spec->header->flags & SPEC_SUPERVISED)
		return memfd_from(spec->bytes.data, spec->bytes.size);
	spec_encode_without_table(&bytes, spec, spec);
	return bytes.failed ? -ENOMEM : memfd_from(bytes.data, bytes.size);
}

/* Commands inherit the score. If the process has ended, its control socket will show that. */
static void offer_to_oom_killer(pid_t pid)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/oom_score_adj", pid);
	file_write_control(AT_FDCWD, path, "1000");
}

/* The child cannot open /dev/null itself: the bpf enforcer has no rules for it yet. */
static int fork_prefork(const struct pool_env *env, unsigned int kind,
			struct sandbox_process *prefork, struct sbx_error *err)
{
	auto_close int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	auto_cleanup(close_pair) int pair[2] = { -1, -1 };
	const struct identity agent = { .uid = geteuid(), .gid = getegid() };
	int fds[CONFINE_FD_PROGRAM + 1];
	pid_t pid;

	if (null_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_system(err, errno, "cannot start a worker");
	for (size_t fd = 0; fd < ARRAY_SIZE(fds); fd++)
		fds[fd] = null_fd;
	fds[WORKER_FD_CONTROL] = pair[1];
	fds[WORKER_FD_JOBS] = prefork->box.jobs_fd < 0 ? null_fd : prefork->box.jobs_fd;
	fds[WORKER_FD_PROGRAMS] = env->programs_fd;
	fds[CONFINE_FD_PROGRAM] = env->programs[PROGRAM_WORKER];
	pid = fork_into(CLONE_NEWPID | CLONE_NEWIPC | (env->user_namespace ? CLONE_NEWUSER : 0),
			prefork->box.worker_fd, &prefork->pidfd, NULL);
	if (!pid)
		confine(env, kind, &agent, fds);
	if (pid < 0) {
		error_system(err, pid, "cannot make the sandbox's namespaces");
		obstacles_explain(env, err);
		return pid;
	}
	close_fd(&prefork->box.worker_fd);
	offer_to_oom_killer(pid);
	prefork->pid = pid;
	prefork->control_fd = take_fd(&pair[0]);
	return 0;
}

int spawn_prefork(const struct pool_env *env, unsigned int kind, struct sandbox_process *out,
		  struct sbx_error *err)
{
	struct sandbox_process prefork = { 0 };
	int ret;

	cgroup_random_name(prefork.name, sizeof(prefork.name), "");
	ret = cgroup_box_make(&env->cgroups, prefork.name, kind & PREFORK_CPU_LIMIT, &prefork.box,
			      err)
		      ?: fork_prefork(env, kind, &prefork, err);
	if (ret)
		cgroup_box_remove(&env->cgroups, &prefork.box);
	else
		*out = prefork;
	return ret;
}

int spawn_worker(const struct sandbox_process *prefork, const struct identity *identity,
		 const struct spec *spec, int adopt_fd, struct sbx_error *err)
{
	auto_close int spec_fd = pack_spec(spec);
	auto_close int groups_fd =
		memfd_from(identity->groups, identity->group_count * sizeof(gid_t));
	struct json_object *order;
	int ret;

	if (spec_fd < 0 || groups_fd < 0)
		return error_system(err, spec_fd < 0 ? spec_fd : groups_fd,
				    "cannot start a worker");
	order = message_new("start");
	field_set_number(order, "uid", identity->uid);
	field_set_number(order, "gid", identity->gid);
	ret = wire_send(prefork->control_fd, order, (int[]){ spec_fd, groups_fd, adopt_fd },
			2 + (adopt_fd >= 0), err);
	/*
	 * A child that has already failed has left its error on the socket, for the caller to read.
	 */
	return ret && err->code == SBX_ERR_UNAVAILABLE ? 0 : ret;
}

static void clear_away(const struct pool_env *env, struct sandbox_process *prefork)
{
	waitpid(prefork->pid, NULL, WNOHANG);
	close(prefork->pidfd);
	cgroup_box_purge(&env->cgroups, &prefork->box, DISCARD_MS);
}

struct straggler {
	const struct pool_env *env;
	struct sandbox_process prefork;
};

static void on_late_exit(int fd, short what, void *context)
{
	auto_free struct straggler *straggler = context;

	clear_away(straggler->env, &straggler->prefork);
}

/* The exit can block on a disk or a server, if the process is the last to hold its mount. */
void spawn_discard(const struct pool_env *env, struct sandbox_process *prefork)
{
	struct straggler *straggler = NULL;

	if (!prefork->pid)
		return;
	pidfd_send_signal(prefork->pidfd, SIGKILL, NULL, 0);
	close_fd(&prefork->control_fd);
	if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){ prefork->pidfd, POLLIN }, 1, DISCARD_MS)) <=
	    0)
		straggler = malloc(sizeof(*straggler));
	if (straggler)
		*straggler = (struct straggler){ env, *prefork };
	if (!straggler ||
	    event_base_once(env->loop, prefork->pidfd, EV_READ, on_late_exit, straggler, NULL)) {
		free(straggler);
		clear_away(env, prefork);
	}
	prefork->pid = 0;
}
