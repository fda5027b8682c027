// SPDX-License-Identifier: MIT
#include "pool/worker/command.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <utlist.h>

#include "base/system.h"
#include "pool/worker/child.h"
#include "pool/worker/events.h"
#include "pool/worker/exec_files.h"
#include "pool/worker/freeze.h"
#include "pool/worker/module.h"
#include "pool/worker/supervision.h"

#define COMMANDS_MAX 256
#define ANNOUNCED_BYTES_MAX 4096
#define RECHECK_MS 1
/* A process in uninterruptible sleep does not hold a result back for longer. */
#define KILL_PATIENCE_US 2000000
#define EXIT_TIMED_OUT 124
#define EXIT_SIGNALLED 128

static void command_free(struct command *command)
{
	if (command->timer)
		event_free(command->timer);
	module_free(command);
	cmd_cgroup_put(&command->worker->cgroups, &command->cmd_cgroup);
	close_fd(&command->notes_fd);
	free(command);
}

bool command_read_notes(struct command *command)
{
	return child_read_notes(command->notes_fd, &command->notes);
}

static uint64_t microseconds(struct timeval time)
{
	return time.tv_sec * 1000000ULL + time.tv_usec;
}

static void set_limits_hit(struct json_object *result, const struct command *command,
			   const struct figures *figures, int signal)
{
	uint64_t cpu_time_ms = command->worker->spec.header->limits.cpu_time_ms;
	const char *hit[5] = { NULL };
	size_t count = 0;

	if (figures->oom_kills > command->oom_kills)
		hit[count++] = "memory";
	if (cmd_cgroups_refused_forks(&command->worker->cgroups) > command->refused_forks ||
	    command->notes.guest.out_of_processes)
		hit[count++] = "pids";
	/*
	 * A shell passes on its child's signal as a status, and a process that handles SIGXCPU gets
	 * SIGKILL.
	 */
	if (cpu_time_ms && (signal == SIGXCPU || figures->cpu_us / 1000 >= cpu_time_ms) &&
	    (signal == SIGXCPU || signal == SIGKILL ||
	     WEXITSTATUS(command->status) == EXIT_SIGNALLED + SIGXCPU))
		hit[count++] = "cpu_time";
	if (command->timed_out)
		hit[count++] = "timeout";
	field_set_texts(result, "limits_hit", hit);
}

static struct json_object *make_result(struct command *command, const char *kind)
{
	struct json_object *result = message_new(kind);
	struct figures figures = {
		microseconds(command->usage.ru_utime) + microseconds(command->usage.ru_stime),
		command->usage.ru_maxrss * 1024ULL,
	};
	int signal;

	command_read_notes(command);
	if (command->notes.has_status)
		command->status = command->notes.status;
	if (command->notes.guest.ended)
		command->status = command->notes.guest.status;
	signal = WIFSIGNALED(command->status) ? WTERMSIG(command->status) : 0;
	cmd_cgroup_measure(&command->worker->cgroups, &command->cmd_cgroup, &figures);
	if (command->notes.guest.ended)
		figures = command->notes.guest.figures;
	field_set_number(result, "exit_code",
			 command->timed_out ? EXIT_TIMED_OUT
			 : signal	    ? EXIT_SIGNALLED + signal
					    : WEXITSTATUS(command->status));
	field_set_number(result, "signal", signal);
	field_set_number(result, "elapsed_us",
			 (command->ended_us ?: clock_now_us()) - command->started_us);
	field_set_number(result, "cpu_us", figures.cpu_us);
	field_set_number(result, "memory_peak", figures.memory_peak);
	field_set_number(result, "leaf", command->cmd_cgroup.id);
	if (command->worker->spec.header->flags & SPEC_OVERLAY)
		field_set_flag(result, "overlay", true);
	if (command->refused)
		field_set_flag(result, "refused", true);
	if (command->refused && events_is_behind(command->worker))
		field_set_flag(result, "audit_gap", true);
	proxy_describe(&command->worker->proxy, result);
	set_limits_hit(result, command, &figures, signal);
	command->oom_kills = figures.oom_kills;
	field_set_text(result, "error", command->notes.error[0] ? command->notes.error : NULL);
	module_describe(command, result);
	return result;
}

/* Arguments past ANNOUNCED_BYTES_MAX are left out. The environment is never logged. */
static void announce_start(struct command *command, const struct launch *launch)
{
	struct json_object *events = message_new("started"), *argv = json_object_new_array();
	size_t room = ANNOUNCED_BYTES_MAX;
	const char *const *word;

	for (word = launch->argv; argv && *word && room; word++) {
		size_t size = strnlen(*word, room);

		json_object_array_add(argv, json_object_new_string_len(*word, (int)size));
		room -= size + (size < room);
	}
	field_set_number(events, "command", command->number);
	field_set_number(events, "leaf", command->cmd_cgroup.id);
	field_set_number(events, "time_us",
			 clock_wall_us() - (clock_now_us() - command->started_us));
	field_set(events, "argv", argv);
	field_set(events, "cwd",
		  json_object_new_string_len(launch->cwd, (int)strnlen(launch->cwd, PATH_MAX)));
	if (!room)
		field_set_flag(events, "cut", true);
	field_set_text(events, "policy_hash", launch->policy_hash);
	if (command->worker->labels)
		field_set(events, "labels", json_object_get(command->worker->labels));
	events_send(command->worker, events, -1);
}

static void announce_end(const struct command *command, struct json_object *result)
{
	static const char *const keys[] = { "exit_code", "signal", "elapsed_us" };
	struct json_object *events = message_new("ended");

	field_set_number(events, "command", command->number);
	field_set_number(events, "time_us", clock_wall_us());
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		field_set(events, keys[i],
			  json_object_get(field_get(result, keys[i], json_type_int)));
	events_send(command->worker, events, -1);
}

static bool has_children(const struct worker *worker)
{
	siginfo_t info;

	return !modules_are_idle(worker) &&
	       !waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL);
}

/* Kills what should be gone, and returns whether it is. */
static bool remains_are_gone(struct command *command)
{
	if (!command->last || !command->ended_us)
		return cmd_cgroup_kill(&command->worker->cgroups, command->cmd_cgroup.number) &&
		       command->ended_us;
	if (!has_children(command->worker))
		return true;
	commands_kill_all(command->worker);
	return false;
}

/* A call of a killed process may still take effect, and the result should find all its denials. */
static bool is_settled(struct command *command)
{
	struct worker *worker = command->worker;
	bool busy = command->last && supervision_is_busy(worker);

	supervision_report(worker);
	command->flush = command->flush ?: proxy_flush(worker);
	busy |= !proxy_has_flushed(&worker->proxy, command->flush);
	if (!command->ended || worker->resetting ||
	    !(busy || (command->refused && events_is_behind(worker))))
		return true;
	command->report_by_us = command->report_by_us ?: clock_now_us() + KILL_PATIENCE_US;
	return clock_now_us() >= command->report_by_us;
}

/* Returns false if the command is ending instead. */
static bool advance_checkpoint(struct command *command)
{
	struct timeval recheck = clock_interval(RECHECK_MS);
	bool goes_on = !command->ended_us && !command->give_up_us;

	if (goes_on && !is_settled(command)) {
		evtimer_add(command->timer, &recheck);
		return true;
	}
	if (goes_on) {
		evtimer_del(command->timer);
		command->checked(command, make_result(command, "checkpoint"));
		command->refused = false;
		command->refused_forks = cmd_cgroups_refused_forks(&command->worker->cgroups);
	}
	command->checked = NULL;
	command->flush = command->report_by_us = 0;
	return goes_on;
}

bool command_checkpoint(struct command *command,
			void (*checked)(struct command *command, struct json_object *result))
{
	if (command->ended_us || command->give_up_us || command->checked)
		return true;
	/* The checkpoint needs the timer. */
	if (evtimer_pending(command->timer, NULL))
		return false;
	command->checked = checked;
	return advance_checkpoint(command);
}

static void advance(struct command *command)
{
	struct timeval recheck = clock_interval(RECHECK_MS);
	struct json_object *result;

	if (command->checked && advance_checkpoint(command))
		return;
	if (command->give_up_us && !remains_are_gone(command) &&
	    clock_now_us() < command->give_up_us) {
		evtimer_add(command->timer, &recheck);
		return;
	}
	if (!command->ended_us) {
		/* Its process is still there. */
		command->worker->runtime.native_commands++;
		command->ended_us = clock_now_us();
		command->status = SIGKILL;
	}
	if (!is_settled(command)) {
		evtimer_add(command->timer, &recheck);
		return;
	}
	exec_files_free(take_ptr(&command->exec_files));
	DL_DELETE(command->worker->commands, command);
	result = make_result(command, "exit");
	/* First, so that whoever has the result finds the end in the log. */
	if (command->number)
		announce_end(command, result);
	if (command->ended)
		command->ended(command, result);
	else
		json_object_put(result);
	command_free(command);
}

static void begin_killing(struct command *command)
{
	command->give_up_us = command->give_up_us ?: clock_now_us() + KILL_PATIENCE_US;
	if (!command->pid && !command->ended_us)
		module_signal(command, SIGKILL);
}

void command_end(struct command *command, int status)
{
	command->ended_us = clock_now_us();
	command->status = status;
	if (command->last)
		begin_killing(command);
	event_active(command->timer, EV_TIMEOUT, 0);
}

static void on_timer(int fd, short what, void *context)
{
	struct command *command = context;

	if (!command->give_up_us && !command->ended_us && !command->checked) {
		command->timed_out = command->worker->tainted = true;
		begin_killing(command);
	}
	advance(command);
}

/* Another process could stop the child before its exec, and a timer could not fire meanwhile. */
static bool may_wait_for_exec(const struct worker *worker, const struct launch *launch, bool timed)
{
	return VFORK_SHARES_MEMORY && !launch->body && launch->terminal < 0 && !timed &&
	       !worker->freezers && !worker_has_vm(worker) && !has_children(worker);
}

static int fork_command(struct command *command, const struct launch *launch, bool timed)
{
	struct worker *worker = command->worker;
	int ret = cmd_cgroup_take(&worker->cgroups, &command->cmd_cgroup);
	int notes[2] = { -1, -1 };

	if (ret)
		return ret;
	if (!may_wait_for_exec(worker, launch, timed) && pipe2(notes, O_CLOEXEC | O_NONBLOCK) < 0)
		return -errno;
	command->notes_fd = notes[0];
	command->refused_forks = cmd_cgroups_refused_forks(&worker->cgroups);
	command->started_us = clock_now_us();
	command->pid =
		launch_start(worker, &command->cmd_cgroup, launch, notes[1], &command->notes);
	if (command->pid > 0)
		freeze_newcomer(worker, command->pid);
	close_fd(&notes[1]);
	if (command->pid < 0)
		return command->pid;
	module_hold(command, launch);
	return 0;
}

static int start_process(struct command *command, const struct launch *launch, bool timed,
			 struct sbx_error *err)
{
	int ret;

	if (module_is_named(command->worker, launch)) {
		command->refused_forks = cmd_cgroups_refused_forks(&command->worker->cgroups);
		command->started_us = clock_now_us();
		return module_start(command, launch, err);
	}
	ret = fork_command(command, launch, timed);
	if (ret == -EAGAIN)
		return error_set(err, SBX_ERR_LIMIT, "the sandbox is at its limit of processes");
	return ret ? error_system(err, ret, "cannot start the command") : 0;
}

int command_start(struct worker *worker, const struct launch *launch, uint64_t timeout_ms,
		  struct command **out, struct sbx_error *err)
{
	struct timeval timeout = clock_interval(timeout_ms);
	struct command *command;
	int count, ret;

	DL_COUNT(worker->commands, command, count);
	if (count >= COMMANDS_MAX)
		return error_set(err, SBX_ERR_LIMIT, "a sandbox may run %d commands at once",
				 COMMANDS_MAX);
	command = malloc(sizeof(*command));
	if (!command)
		return error_memory(err);
	*command = (struct command){ worker, .cmd_cgroup = { .fd = -1, .cpu_fd = -1 },
				     .notes_fd = -1 };
	command->timer = evtimer_new(worker->loop, on_timer, command);
	ret = command->timer ? start_process(command, launch, timeout_ms, err) : error_memory(err);
	if (ret) {
		command_free(command);
		return ret;
	}
	if (timeout_ms && !command->ended_us)
		evtimer_add(command->timer, &timeout);
	DL_APPEND(worker->commands, command);
	worker->commands_started++;
	if (!launch->body) {
		command->number = worker->commands_started;
		announce_start(command, launch);
	}
	cmd_cgroups_tidy(&worker->cgroups);
	*out = command;
	return 0;
}

void command_signal(struct command *command, int number, bool group)
{
	if (number == SIGKILL) {
		begin_killing(command);
		event_active(command->timer, EV_TIMEOUT, 0);
	}
	if (number == SIGKILL || command->ended_us)
		return;
	if (!command->pid) {
		module_signal(command, number);
		return;
	}
	command_read_notes(command);
	if (worker_has_vm(command->worker))
		machine_signal(command->notes.pid ?: command->pid, number, group);
	else
		child_signal(command->pid, &command->notes, number, group);
}

void command_abandon(struct command *command)
{
	command->ended = NULL;
	command->stopped = NULL;
	command->last = false;
	command_signal(command, SIGKILL, true);
}

static void note_status(struct worker *worker, pid_t pid, int status, const struct rusage *usage)
{
	struct command *command;

	modules_note_child(worker, pid);
	DL_FOREACH(worker->commands, command)
		if (command->pid == pid && !command->ended_us)
			break;
	if (!command)
		return;
	if (WIFSTOPPED(status)) {
		if (command->stopped)
			command->stopped(command);
		/* A stand-in stops only to say so, and has errands to run for the other processes.
		 */
		if (worker_has_vm(worker) && !worker->freezers) {
			command_read_notes(command);
			child_signal(pid, &command->notes, SIGCONT, false);
		}
		return;
	}
	if (module_takes_over(command))
		return;
	command->ended_us = clock_now_us();
	command->status = status;
	command->usage = *usage;
	if (command->last)
		begin_killing(command);
}

bool commands_reap(struct worker *worker)
{
	struct command *command, *next;
	struct rusage usage;
	bool none_left;
	int status;
	pid_t pid;

	while ((pid = wait4(-1, &status, WNOHANG | WUNTRACED | __WALL, &usage)) > 0)
		note_status(worker, pid, status, &usage);
	none_left = pid < 0 || modules_are_idle(worker);
	DL_FOREACH_SAFE(worker->commands, command, next) {
		/* With no child left there is nothing to wait for, whatever the cgroup says. */
		if (none_left)
			command->give_up_us = 0;
		if (command->ended_us)
			advance(command);
	}
	return none_left;
}

void commands_recheck(struct worker *worker)
{
	struct command *command;

	DL_FOREACH(worker->commands, command)
		if (command->report_by_us)
			event_active(command->timer, EV_TIMEOUT, 0);
}

void commands_kill_all(struct worker *worker)
{
	if (!has_children(worker))
		return;
	modules_stop(worker);
	kill(-1, SIGKILL);
}
