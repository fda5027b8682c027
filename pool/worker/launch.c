// SPDX-License-Identifier: MIT
#include "pool/worker/launch.h"

#include <string.h>

#include "base/system.h"
#include "pool/worker/child.h"
#include "pool/worker/exec_files.h"
#include "pool/worker/inherit.h"
#include "pool/worker/supervision.h"

struct forking {
	struct worker *worker;
	const struct cmd_cgroup *cmd_cgroup;
	int ruleset_fd; /* under a supervisor: rules of its own to enter, or -1 */
	struct child child;
};

static int enter_landlock(struct forking *forking)
{
	struct child *child = &forking->child;
	const struct landlock *landlock = &forking->worker->landlock;

	if (worker_is_supervised(forking->worker))
		return forking->ruleset_fd < 0 ? 0 : landlock_restrict(forking->ruleset_fd);
	for (size_t i = 0; landlock->abi && i < child->fd_count; i++) {
		if (child->fds[i] < 0 || child->fds[i] == forking->worker->null_fd ||
		    child->launch->body || child->stand_in)
			continue;
		child->fds[i] = inherit_safely(child->fds[i]);
		if (child->fds[i] < 0)
			return child->fds[i];
	}
	return landlock_enter(landlock, child->fds, child->fd_count);
}

static __attribute__((noreturn)) void run_child(void *context)
{
	struct forking *forking = context;
	struct worker *worker = forking->worker;
	struct child *child = &forking->child;
	int ret = cmd_cgroup_mark(&worker->cgroups, forking->cmd_cgroup, worker->key);

	if (ret)
		child_fail(child, "cannot mark the command", ret);
	ret = exec_files_enter(child->launch->exec_files);
	if (ret)
		child_fail(child, "cannot make the tools' socket in /dev/shm", ret);
	ret = enter_landlock(forking);
	if (ret)
		child_fail(child, "cannot confine the command and its stdio", ret);
	if (child->stand_in)
		machine_leave_worker(worker);
	child_finish(child);
}

static pid_t fork_child(void *context)
{
	struct forking *forking = context;
	pid_t pid;

	if (forking->child.notes_fd < 0)
		return vfork_into(forking->cmd_cgroup->fd, forking->worker->key, run_child,
				  forking);
	pid = fork_into(0, forking->cmd_cgroup->fd, NULL, forking->worker->key);
	if (!pid)
		run_child(forking);
	return pid;
}

/* In a VM the guest sets them. */
static struct spec_limits choose_rlimits(const struct worker *worker)
{
	struct spec_limits limits = worker->spec.header->limits;

	if (worker_has_vm(worker))
		return (struct spec_limits){ 0 };
	if (!(worker->spec.header->flags & SPEC_MEMORY_EACH))
		limits.memory = 0;
	/* Without the pids controller, RLIMIT_NPROC does the job, and counts the worker too. */
	if (limits.pids && worker->cgroups.pids_events_fd < 0)
		limits.pids += supervision_threads(worker);
	else
		limits.pids = 0;
	return limits;
}

pid_t launch_start(struct worker *worker, const struct cmd_cgroup *cmd_cgroup,
		   const struct launch *launch, int notes_fd, struct launch_notes *notes)
{
	const struct passed *passed = &launch->passed;
	struct forking forking = {
		worker, cmd_cgroup, -1, { launch, notes_fd, choose_rlimits(worker) }
	};
	int inputs[1 + SBX_FDS_MAX] = { launch->stdio[STDIN_FILENO] };
	auto_close int monitor_fd = -1;
	pid_t pid;

	/* Every program starts here, so none can run on the host of a VM. */
	if (worker_has_vm(worker) && !launch->body) {
		monitor_fd = machine_connect(worker, cmd_cgroup->number);
		if (monitor_fd < 0)
			return monitor_fd;
		forking.child.stand_in = machine_stand_in;
		forking.child.stand_in_fd = monitor_fd;
	}
	child_list_descriptors(&forking.child);
	memcpy(inputs + 1, passed->fds, passed->count * sizeof(int));
	if (worker_is_supervised(worker))
		pid = supervision_fork(worker, inputs, 1 + passed->count, &forking.ruleset_fd,
				       notes_fd >= 0, fork_child, &forking);
	else
		pid = fork_child(&forking);
	close_fd(&forking.ruleset_fd);
	*notes = forking.child.notes;
	return pid;
}
