// SPDX-License-Identifier: MIT
#include "processes.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "../dialogue/outside.h"
#include "base/system.h"
#include "pool/vm/host/monitor.h"
#include "pool/worker/files/operation.h"
#include "pool/worker/launch.h"
#include "pool/worker/supervision.h"

/* Past this many, a start fails as at the limit of processes. */
#define PROCESSES_MAX 80
/* Above every real ID. */
#define FIRST_PID (1 << 23)

static struct process {
	uint64_t cmd_cgroup;
	int output_fd;
	int notes_fd;
	int status;
	bool alive;
	bool changed; /* wait4() has yet to tell */
} processes[PROCESSES_MAX];
static size_t count;
static bool signalled;
static struct json_object *reply; /* of a file operation, which a real child never frees */

/* Reads all that a real child would. */
static void check_launch(const struct launch *launch)
{
	size_t size = strlen(launch->cwd);

	require(launch->umask <= 0777 && (launch->body || launch->argv[0]));
	for (size_t i = 0; !launch->body && launch->argv[i]; i++)
		size += strlen(launch->argv[i]);
	for (size_t i = 0; !launch->body && launch->env[i]; i++)
		size += strlen(launch->env[i]);
	require(size < FRAME_MAX);
	for (int i = 0; i < 3; i++)
		require(launch->stdio[i] == -1 || fcntl(launch->stdio[i], F_GETFD) >= 0);
}

pid_t launch_start(struct worker *worker, const struct cmd_cgroup *cmd_cgroup,
		   const struct launch *launch, int notes_fd, struct launch_notes *notes)
{
	check_launch(launch);
	if (count == PROCESSES_MAX)
		return -EAGAIN;
	processes[count] = (struct process){ cmd_cgroup->number, dup(launch->stdio[1]),
					     dup(notes_fd), .alive = true };
	/* With an odd umask, a file operation never gets to its reply. */
	if (launch->body && !(launch->umask & 1)) {
		require(!launch->body(launch->context));
		json_object_put(take_ptr(&reply));
	}
	return FIRST_PID + (pid_t)count++;
}

/* The fuzzed worker has no VM. */
int monitor_run(const struct spec *spec, bool first)
{
	abort();
}

static int operate(struct operation *op)
{
	reply = op->reply;
	*op->moved_us = clock_now_us();
	return 0;
}

#define OPERATION(name) int operation_##name(struct operation *op) __attribute__((alias("operate")))
OPERATION(read);
OPERATION(write);
OPERATION(edit);
OPERATION(stat);
OPERATION(exists);
OPERATION(list);
OPERATION(glob);
OPERATION(grep);
OPERATION(mkdir);
OPERATION(remove);
OPERATION(rename);

static struct process *find_alive(size_t number)
{
	return number < count && processes[number].alive ? &processes[number] : NULL;
}

void process_report(size_t number, int status)
{
	struct process *process = find_alive(number);

	if (!process)
		return;
	process->status = status;
	process->changed = signalled = true;
	if (WIFSTOPPED(status))
		return;
	process->alive = false;
	close_fd(&process->output_fd);
	close_fd(&process->notes_fd);
}

/* Only into the worker's own pipes: a socket could be one of the dialogue's connections. */
void process_print(size_t number, const char *text)
{
	const struct process *process = find_alive(number);

	if (process && fcntl(process->output_fd, F_GETPIPE_SZ) > 0 &&
	    !fd_set_nonblocking(process->output_fd) &&
	    write(process->output_fd, text, strlen(text)) < 0)
		require(errno == EAGAIN || errno == EPIPE || errno == EBADF);
}

void process_fail(size_t number, const char *error)
{
	const struct process *process = find_alive(number);
	struct launch_notes notes = { 0 };

	snprintf(notes.error, sizeof(notes.error), "%s", error);
	if (process && write(process->notes_fd, &notes, sizeof(notes)) > 0)
		process_report(number, W_EXITCODE(127, 0));
}

bool processes_take_signal(void)
{
	bool due = signalled;

	signalled = false;
	return due;
}

void processes_done(void)
{
	for (; count; count--)
		require(!processes[count - 1].alive && !processes[count - 1].changed);
}

STAND_IN(int, kill, pid_t pid, int number)
{
	size_t target = abs(pid) - FIRST_PID;

	require(pid == -1 ? number == SIGKILL || number == SIGSTOP || number == SIGCONT
			  : target < count);
	require(number >= 0 && number < NSIG);
	for (size_t i = 0; i < count; i++)
		if ((pid == -1 || i == target) && (number == SIGKILL || number == SIGTERM))
			process_report(i, number);
	return 0;
}

STAND_IN(int, waitid, idtype_t type, id_t id, siginfo_t *info, int options)
{
	require(type == P_ALL && options & WNOWAIT);
	for (size_t i = 0; i < count; i++)
		if (processes[i].alive || processes[i].changed)
			return 0;
	errno = ECHILD;
	return -1;
}

STAND_IN(pid_t, wait4, pid_t pid, int *status, int options, struct rusage *usage)
{
	for (size_t i = 0; i < count; i++) {
		if (!processes[i].changed)
			continue;
		processes[i].changed = false;
		*status = processes[i].status;
		*usage = (struct rusage){ 0 };
		return FIRST_PID + (pid_t)i;
	}
	return stand_in_waitid(P_ALL, 0, NULL, WNOWAIT);
}

int cmd_cgroup_take(struct cmd_cgroups *cgroups, struct cmd_cgroup *cmd_cgroup)
{
	cmd_cgroup->id = cmd_cgroup->number = ++cgroups->last_number;
	return 0;
}

uint64_t cmd_cgroup_id_of(const struct cmd_cgroups *cgroups, pid_t pid)
{
	return 0;
}

bool cmd_cgroup_kill(const struct cmd_cgroups *cgroups, uint64_t number)
{
	bool none = true;

	for (size_t i = 0; i < count; i++) {
		if (processes[i].cmd_cgroup == number && processes[i].alive) {
			process_report(i, SIGKILL);
			none = false;
		}
	}
	return none;
}

void cmd_cgroup_measure(const struct cmd_cgroups *cgroups, const struct cmd_cgroup *cmd_cgroup,
			struct figures *figures)
{
}

void cmd_cgroup_put(struct cmd_cgroups *cgroups, struct cmd_cgroup *cmd_cgroup)
{
}

void cmd_cgroups_tidy(struct cmd_cgroups *cgroups)
{
}

uint64_t cmd_cgroups_refused_forks(const struct cmd_cgroups *cgroups)
{
	return 0;
}

void supervision_report(struct worker *worker)
{
}

void supervision_answer(uint64_t id, bool allowed)
{
}

bool supervision_is_busy(const struct worker *worker)
{
	return false;
}

void supervision_set_frozen(const struct worker *worker, bool frozen)
{
}

/* These are linked with child.c, but only a command's own process would call them. */
STAND_IN(pid_t, _Fork, void)
{
	abort();
}

STAND_IN(pid_t, waitpid, pid_t pid, int *status, int options)
{
	abort();
}
