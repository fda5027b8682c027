// SPDX-License-Identifier: MIT
#include "pool/worker/supervision.h"

#include <malloc.h>
#include <sys/stat.h>
#include <utlist.h>

#include "base/system.h"
#include "pool/worker/command.h"
#include "pool/worker/events.h"
#include "pool/worker/supervisor/supervisor.h"
#include "pool/worker/thread.h"
#include "protocol/worker_start.h"
#include "rules/floor.h"

/* The main thread and the two runners. */
#define OWN_THREADS 3
/* A worker with more supervisor threads than this is not reused. */
#define IDLE_THREADS_MAX 16

int supervision_prepare(struct worker *worker, struct sbx_error *err)
{
	struct supervisor_setting setting = { &worker->spec, &worker->cgroups, worker->landlock.abi,
					      .host_proc_fd = WORKER_FD_HOST_PROC };

	if (!worker_is_supervised(worker))
		return 0;
	/* An arena for each thread would only take memory. */
	mallopt(M_ARENA_MAX, 1);
	for (int fs = 0; fs < SBX_FS_COUNT; fs++)
		setting.devices[fs] = worker->devices[fs];
	return supervisor_init(&setting, err);
}

static int attach(void *unused)
{
	return thread_set_capabilities(0, 0) ?: supervisor_attach();
}

static int enter_domain(void *ruleset_fd)
{
	return *(int *)ruleset_fd < 0 ? 0 : landlock_restrict(*(int *)ruleset_fd);
}

/* Commands that started before keep the domain that they have. */
static int renew_domain(struct worker *worker)
{
	struct runner *runner = NULL;
	int ret = runner_start(worker->supervised, &runner);

	ret = ret ?: runner_call(runner, enter_domain, &worker->landlock.ruleset_fd);
	runner_stop(take_ptr(&worker->confined));
	if (ret)
		runner_stop(runner);
	else
		worker->confined = runner;
	return ret;
}

static void on_reports(int fd, short what, void *worker)
{
	supervision_report(worker);
}

int supervision_start(struct worker *worker, struct sbx_error *err)
{
	struct event *reports;
	int ret;

	if (!worker_is_supervised(worker))
		return 0;
	ret = runner_start(NULL, &worker->supervised);
	ret = ret ?: runner_call(worker->supervised, attach, NULL);
	if (ret)
		return error_system(err, ret, "cannot install the supervisor's seccomp filter");
	ret = supervisor_start(err);
	if (ret)
		return ret;
	ret = thread_set_capabilities(0, 0) ?: renew_domain(worker);
	if (ret)
		return error_system(err, ret, "cannot enter the commands' Landlock domain");
	/* Listing folders for the rules has left much of the heap unused. */
	malloc_trim(0);
	reports = event_new(worker->loop, supervisor_reports_fd(), EV_READ | EV_PERSIST, on_reports,
			    worker);
	return reports && !event_add(reports, NULL) ? 0 : error_memory(err);
}

void supervision_answer(uint64_t id, bool allowed)
{
	supervisor_answer(id, allowed);
}

static struct json_object *describe(const char *kind, const struct denial *denial)
{
	struct json_object *message = message_new(kind);

	field_set_text(message, "op", denial->op);
	field_set_text(message, "target", denial->target);
	field_set_text(message, "rule", denial->rule);
	field_set_text(message, "comm", denial->comm);
	return message;
}

static void pass_on(void *context, uint64_t cmd_cgroup, const struct denial *denial)
{
	struct worker *worker = context;
	struct json_object *report;
	struct command *command;

	if (denial->seq) {
		questions_put(worker, ASKER_SUPERVISOR, denial->seq, describe("question", denial));
		return;
	}
	DL_FOREACH(worker->commands, command)
		command->refused |= !cmd_cgroup || command->cmd_cgroup.id == cmd_cgroup;
	if (!denial->op) {
		events_count_lost(worker, denial->count);
		return;
	}
	report = describe("refused", denial);
	field_set_flag(report, "allowed", denial->allowed);
	field_set_number(report, "pid", denial->pid);
	field_set_number(report, "count", denial->count);
	field_set_number(report, "time_us", denial->time_us);
	field_set_number(report, "leaf", cmd_cgroup ?: worker->cgroups.latest_id);
	events_send(worker, report, -1);
}

void supervision_report(struct worker *worker)
{
	if (!worker_is_supervised(worker))
		return;
	supervisor_finish_reviews();
	supervisor_take_reports(pass_on, worker);
}

bool supervision_is_busy(const struct worker *worker)
{
	return worker_is_supervised(worker) && supervisor_is_busy();
}

void supervision_set_frozen(const struct worker *worker, bool frozen)
{
	if (worker_is_supervised(worker))
		supervisor_set_frozen(frozen);
}

bool supervision_reset(struct worker *worker)
{
	bool busy = supervision_is_busy(worker);

	if (!worker_is_supervised(worker))
		return true;
	supervision_report(worker);
	supervisor_reset();
	return !busy && supervisor_thread_count() <= IDLE_THREADS_MAX;
}

unsigned int supervision_threads(const struct worker *worker)
{
	/* The supervisor adds a second thread on its first call. */
	unsigned int serving = supervisor_thread_count() > 2 ? supervisor_thread_count() : 2;

	return worker_is_supervised(worker) ? OWN_THREADS + serving : 1;
}

int supervision_serve_table(void *worker, struct message *request, struct sbx_error *err)
{
	if (!worker_is_supervised(worker) || request->fd_count != 1)
		return error_set(err, SBX_ERR_PROTOCOL, "there is no supervisor to take a table");
	return supervisor_replace_table(request->fds[0], err);
}

int supervision_refresh(struct worker *worker)
{
	int ret;

	if (!worker_is_supervised(worker))
		return 0;
	ret = landlock_refresh(&worker->landlock);
	return ret > 0 || (!ret && !worker->confined) ? renew_domain(worker) : ret;
}

pid_t supervision_fork_helper(struct worker *worker, int (*fork)(void *context), void *context)
{
	pid_t pid;

	if (!worker_is_supervised(worker))
		return fork(context);
	supervisor_hold_threads(true);
	pid = runner_call(worker->supervised, fork, context);
	supervisor_hold_threads(false);
	return pid;
}

void supervision_exempt(const struct worker *worker, pid_t pid)
{
	if (worker_is_supervised(worker))
		supervisor_exempt(pid);
}

pid_t supervision_fork(struct worker *worker, const int *inputs, size_t input_count,
		       int *ruleset_fd, bool copies, int (*fork)(void *context), void *context)
{
	int ret = supervision_refresh(worker);

	ret = ret ?: landlock_rules_for_inputs(&worker->landlock, inputs, input_count, ruleset_fd);
	if (ret)
		return ret;
	if (copies)
		supervisor_hold_threads(true);
	ret = runner_call(*ruleset_fd < 0 ? worker->confined : worker->supervised, fork, context);
	if (copies)
		supervisor_hold_threads(false);
	return ret;
}
