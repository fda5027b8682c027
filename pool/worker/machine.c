// SPDX-License-Identifier: MIT
#include "pool/worker/machine.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "pool/vm/host/monitor.h"
#include "pool/vm/host/stand_in.h"
#include "pool/worker/child.h"
#include "pool/worker/command.h"
#include "pool/worker/events.h"
#include "protocol/tools.h"

bool worker_has_vm(const struct worker *worker)
{
	return worker->spec.header->flags & SPEC_VM;
}

void machine_stop(struct machine *machine)
{
	channel_free(take_ptr(&machine->channel));
	if (machine->waits)
		close_fd(&machine->monitor_fd);
	machine->waits = false;
	machine->pid = 0;
}

/* Only the first VM must start. When a later one ends, its commands do, and the next gets another.
 */
static void fail(struct worker *worker, const struct sbx_error *err)
{
	if (!worker->machine.served)
		events_send(worker, message_error(NULL, err), -1);
	machine_stop(&worker->machine);
}

static void on_message(void *owner, struct message *message)
{
	struct worker *worker = owner;
	struct sbx_error err;

	if (message_expect(message, "ready", &err)) {
		fail(worker, &err);
	} else if (!worker->machine.served) {
		worker->machine.served = true;
		events_send_ready(worker);
	}
}

static void on_closed(void *worker)
{
	struct sbx_error err;

	error_set(&err, SBX_ERR_UNAVAILABLE, "the virtual machine's monitor has ended");
	fail(worker, &err);
}

void machine_start(struct worker *worker)
{
	static const struct channel_handlers handlers = { on_message, on_closed };
	struct machine *machine = &worker->machine;
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };

	if (!worker_has_vm(worker) || machine->channel || !worker->control ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return;
	machine->channel = channel_new(worker->loop, ends[0], &handlers, worker);
	if (!machine->channel)
		return;
	take_fd(&ends[0]);
	machine->monitor_fd = take_fd(&ends[1]);
	machine->waits = true;
	channel_send(worker->control, message_new("need_vm"));
}

bool machine_delays_ready(struct worker *worker)
{
	if (!worker_has_vm(worker) || worker->machine.served)
		return false;
	machine_start(worker);
	return true;
}

/* No code of a command runs beside these processes, and the supervisor has to read their calls. */
void machine_leave_worker(struct worker *worker)
{
	explicit_bzero(worker->key, sizeof(worker->key));
	prctl(PR_SET_DUMPABLE, 1);
}

static int run_monitor(void *context)
{
	struct worker *worker = context;

	machine_leave_worker(worker);
	return monitor_run(&worker->spec, worker->machine.starts == 1);
}

int machine_serve_vmm(void *owner, struct message *request, struct sbx_error *err)
{
	struct worker *worker = owner;
	struct machine *machine = &worker->machine;
	const struct launch launch = {
		.stdio = { worker->null_fd, worker->null_fd, worker->null_fd },
		.terminal = -1,
		.passed = { 2,
			    { MONITOR_FD_WORKER, MONITOR_FD_VMM },
			    { machine->monitor_fd, request->fds[0] } },
		.cwd = "/",
		.body = run_monitor,
		.context = worker,
	};
	struct command *command;

	if (!machine->waits)
		return 0;
	machine->starts++;
	if (request->fd_count != 1)
		error_set(err, SBX_ERR_UNAVAILABLE, "the agent cannot start sbx-vm");
	if (request->fd_count != 1 || command_start(worker, &launch, 0, &command, err)) {
		fail(worker, err);
		return 0;
	}
	worker->commands_started--;
	machine->pid = command->pid;
	machine->waits = false;
	close_fd(&machine->monitor_fd);
	return 0;
}

/* Returns the channel to a monitor, which may have yet to start, or NULL. */
static struct channel *reach(struct worker *worker)
{
	if (worker->machine.channel)
		channel_catch_up(worker->machine.channel);
	machine_start(worker);
	return worker->machine.channel;
}

int machine_serve_client(void *owner, struct message *request, struct sbx_error *err)
{
	struct session *session = owner;
	bool saves = message_is(request, "vm_save");

	if (!worker_has_vm(session->worker) || request->fd_count != (saves ? MESSAGE_FDS_MAX : 1))
		return error_set(err, SBX_ERR_PROTOCOL, "\"%s\" needs a VM, and its descriptors",
				 request->kind);
	if (!reach(session->worker))
		return error_set(err, SBX_ERR_UNAVAILABLE, "the virtual machine has ended");
	channel_send_fds(session->worker->machine.channel, message_new(saves ? "save" : "resume"),
			 request->fds, request->fd_count);
	channel_send(session->channel, message_reply(request->json, "done"));
	return 0;
}

static struct json_object *about_command(const char *kind, uint64_t number)
{
	struct json_object *message = message_new(kind);

	field_set_number(message, "number", number);
	return message;
}

int machine_connect(struct worker *worker, uint64_t number)
{
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	struct channel *channel = reach(worker);

	if (!channel)
		return -ENOTCONN;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;
	channel_send_fd(channel, about_command("command", number), ends[1]);
	return take_fd(&ends[0]);
}

void machine_kill(struct worker *worker, uint64_t number)
{
	if (worker->machine.channel)
		channel_send(worker->machine.channel, about_command("kill", number));
}

void machine_signal(pid_t pid, int number, bool group)
{
	sigqueue(pid, STAND_IN_SIGNAL, (union sigval){ number | (group ? STAND_IN_TO_GROUP : 0) });
}

static const char *find_tools(const struct launch *launch)
{
	for (const char *const *entry = launch->env; launch->exec_files && *entry; entry++)
		if (!strncmp(*entry, TOOLS_VARIABLE "=", sizeof(TOOLS_VARIABLE)))
			return *entry + sizeof(TOOLS_VARIABLE);
	return NULL;
}

void machine_stand_in(struct child *child)
{
	const struct launch *launch = child->launch;
	int numbers[ARRAY_SIZE(child->fds)];
	struct stand_in_order order = { child->stand_in_fd, numbers,	 0,
					launch->terminal,   launch->cwd, launch->umask,
					launch->argv,	    launch->env, find_tools(launch) };
	struct vm_exit exit;

	for (size_t i = 0; i < child->fd_count; i++)
		if (child->fds[i] >= 0)
			numbers[order.number_count++] =
				i < STDIO_COUNT ? (int)i : launch->passed.numbers[i - STDIO_COUNT];
	exit = stand_in_run(&order);
	child->notes = (struct launch_notes){ .guest = { true,
							 exit.out_of_processes,
							 (int)exit.status,
							 { exit.cpu_us, exit.memory_peak,
							   exit.out_of_memory } } };
	snprintf(child->notes.error, sizeof(child->notes.error), "%s", exit.error);
	child_send_notes(child);
	_exit(0);
}
