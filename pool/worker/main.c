// SPDX-License-Identifier: MIT
/* The worker's start, and its dealings with the agent. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include "base/system.h"
#include "pool/vm/host/stand_in.h"
#include "pool/worker/agent.h"
#include "pool/worker/command.h"
#include "pool/worker/drain.h"
#include "pool/worker/events.h"
#include "pool/worker/filter.h"
#include "pool/worker/image.h"
#include "pool/worker/job.h"
#include "pool/worker/module.h"
#include "pool/worker/supervision.h"
#include "pool/worker/usage.h"
#include "protocol/worker_start.h"

#define PARTING_MS 600000

static void finish_reset(struct worker *worker)
{
	struct sbx_error err;

	worker->resetting = false;
	jobs_clear(worker);
	drains_clear(worker);
	cmd_cgroups_restart(&worker->cgroups);
	worker->commands_started = worker->runtime.native_commands = 0;
	worker->baseline.has_runtime = worker->runtime.pid;
	worker->cpu_us_before = usage_of_children_us();
	if (worker->tainted)
		error_set(&err, SBX_ERR_TIMEOUT, "a command timed out");
	if (!supervision_reset(worker)) {
		error_set(&err, SBX_ERR_INTERNAL, "the last job left the supervisor busy");
		worker->tainted = true;
	}
	if (worker->proxy.channel)
		channel_catch_up(worker->proxy.channel);
	if (worker->tainted || (!worker->spent && baseline_restore(&worker->baseline, &err)))
		events_send(worker, message_error(NULL, &err), -1);
	else
		events_send_ready(worker);
	if (!worker->tainted)
		modules_prepare(worker);
	/* Each job gets a new VM, which starts while the worker is idle. */
	if (!worker->tainted && !worker->spent && !(worker->spec.header->flags & SPEC_OVERLAY))
		machine_start(worker);
}

static void reap(struct worker *worker)
{
	if (commands_reap(worker) && worker->resetting)
		finish_reset(worker);
}

static void on_child(int fd, short what, void *worker)
{
	struct signalfd_siginfo info;

	if (read(fd, &info, sizeof(info)) > 0)
		reap(worker);
}

static void begin_reset(struct worker *worker)
{
	if (worker->reset_at == worker->clients)
		return;
	worker->reset_at = worker->clients;
	while (worker->sessions)
		session_close(worker->sessions);
	json_object_put(take_ptr(&worker->labels));
	worker->resetting = true;
	machine_stop(&worker->machine);
	commands_kill_all(worker);
	reap(worker);
}

static void give_up(int fd, short what, void *context)
{
	_exit(0);
}

/*
 * Ends the sandbox. The exit of PID 1 kills the whole namespace, but would also lose the refusals
 * that no agent has received, so the worker first waits for an agent to take them.
 */
static void part(struct worker *worker)
{
	const struct timeval patience = clock_interval(PARTING_MS);

	if (worker->parting)
		return;
	proxy_dismiss(&worker->proxy);
	supervision_report(worker);
	if (!worker->adopt_listener || !events_owes_refusals(worker) ||
	    event_base_once(worker->loop, -1, EV_TIMEOUT, give_up, NULL, &patience))
		_exit(0);
	worker->parting = true;
	while (worker->sessions)
		session_close(worker->sessions);
	commands_kill_all(worker);
}

static void on_unattended(struct worker *worker)
{
	/* The client may have left right after the agent said to keep the sandbox. */
	if (worker->control)
		channel_catch_up(worker->control);
	if (worker->keep || worker->sessions)
		return;
	/* Reset now: the agent is about to ask for that, and the next job may be waiting. */
	if (worker->orphaned)
		part(worker);
	else
		begin_reset(worker);
}

static int serve_reset(void *worker, struct message *request, struct sbx_error *err)
{
	begin_reset(worker);
	return 0;
}

static int serve_ping(void *owner, struct message *request, struct sbx_error *err)
{
	struct worker *worker = owner;
	int ret = baseline_check_process(&worker->baseline, err);

	if (!ret)
		events_send_ready(worker);
	return ret;
}

static void on_expiry(int fd, short what, void *worker)
{
	part(worker);
}

static int serve_connect(void *owner, struct message *request, struct sbx_error *err)
{
	uint64_t lifetime_ms = field_number(request->json, "lifetime_ms");
	struct timeval lifetime = clock_interval(lifetime_ms);
	struct worker *worker = owner;

	worker->clients++;
	worker->resetting = false;
	worker->keep |= field_flag(request->json, "keep");
	if (lifetime_ms && !worker->expiry) {
		lifetime.tv_sec += WORKER_EXPIRY_LAG_MS / 1000;
		worker->expiry = evtimer_new(worker->loop, on_expiry, worker);
		if (!worker->expiry || evtimer_add(worker->expiry, &lifetime))
			return error_memory(err);
	}
	if (request->fd_count && !worker->parting)
		session_open(worker, &request->fds[0]);
	return 0;
}

static const struct request_kind routes[] = {
	{ "connect", "keep:b lifetime_ms:n", serve_connect },
	{ "adopt", "", agent_serve_adopt },
	{ "reset", "", serve_reset },
	{ "ping", "", serve_ping },
	{ "proxy", "", proxy_serve_new },
	{ "tls", "", secrets_serve_tls },
	{ "vm", "", machine_serve_vmm },
	{ "rules", "", proxy_serve_rules },
	{ "table", "", supervision_serve_table },
	{ NULL },
};

static int confine(struct worker *worker, unsigned int abi, struct sbx_error *err)
{
	uint32_t flags = worker->spec.header->flags;
	unsigned int variant = FILTER_SOCKETS | (flags & SPEC_NO_INET ? FILTER_NO_INET : 0) |
			       (flags & SPEC_EXEC_ALLOW ? FILTER_NO_MEMFD : 0);
	unsigned int reports = worker_is_supervised(worker) ? FILTER_SUPERVISED : 0;
	int ret = landlock_init(&worker->landlock, abi, &worker->spec, err);

	ret = ret ?: supervision_prepare(worker, err);
	ret = ret ?: filter_install(reports | (abi ? variant : 0), worker->key, err);
	return !ret && flags & SPEC_IMAGE ? image_pretend_root(err) : ret;
}

static int start_loop(struct worker *worker, struct sbx_error *err)
{
	struct event *children = NULL;
	sigset_t signals;
	int signal_fd;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	/* A stand-in inherits this, and so loses none that comes before it is ready. */
	sigaddset(&signals, STAND_IN_SIGNAL);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	worker->unattended = on_unattended;
	worker->loop = event_base_new();
	if (worker->loop && signal_fd >= 0)
		children =
			event_new(worker->loop, signal_fd, EV_READ | EV_PERSIST, on_child, worker);
	if (!children || event_add(children, NULL) || agent_listen(worker, routes, err))
		return error_system(err, errno, "cannot start the worker's loop");
	/* Only now, so that the supervisor's threads have SIGCHLD blocked too. */
	if (supervision_start(worker, err))
		return -EIO;
	if (worker->spec.header->flags & SPEC_PROXY)
		return proxy_init(worker, err);
	events_send_ready(worker);
	return 0;
}

static int start(struct worker *worker, char **argv, struct sbx_error *err)
{
	const unsigned int abi = strtoul(argv[1], NULL, 10);
	int ret;

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		return error_system(err, errno, "cannot drop privileges");
	ret = spec_read(&worker->spec, WORKER_FD_SPEC, err);
	close(WORKER_FD_SPEC);
	if (!ret && worker->spec.header->flags & SPEC_IMAGE)
		ret = image_enter(abi && worker_is_supervised(worker), err);
	if (ret)
		return ret;
	worker->modules = spec_find_step(&worker->spec, STEP_MODULES);
	worker->null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (worker->null_fd < 0)
		return error_system(err, errno, "cannot open /dev/null");
	for (int i = 0; i < SBX_FS_COUNT; i++)
		worker->devices[i] = strtoull(argv[2 + i], NULL, 10);
	cmd_cgroups_init(&worker->cgroups, WORKER_FD_JOBS);
	if (worker->spec.header->flags & SPEC_PROXY)
		ret = proxy_take_listeners(&worker->proxy, err);
	ret = ret
		      ?: baseline_take(&worker->baseline, worker->devices,
				       worker->spec.header->flags, err);
	ret = ret ?: confine(worker, abi, err);
	ret = ret ?: start_loop(worker, err);
	/* Done now, while the "ready" message is on its way. */
	if (ret)
		return ret;
	cmd_cgroups_tidy(&worker->cgroups);
	modules_prepare(worker);
	return 0;
}

static int serve(struct worker *worker)
{
	while (!worker->parting || events_owes_refusals(worker))
		if (event_base_loop(worker->loop, EVLOOP_ONCE))
			return 1;
	return 0;
}

int main(int argc, char **argv)
{
	static struct worker worker;
	struct sbx_error err;

	/* The worker kills every process that it can see and empties /tmp: never run it outside. */
	if (prctl(PR_SET_DUMPABLE, 0) || getpid() != 1 || argc != 2 + SBX_FS_COUNT) {
		fputs("sbx-worker: only sbxd starts this program, inside a sandbox\n", stderr);
		return 2;
	}
	prctl(PR_SET_NAME, "sbx-worker");
	if (start(&worker, argv, &err)) {
		wire_refuse(WORKER_FD_CONTROL, &err);
		return 1;
	}
	return serve(&worker);
}
