// SPDX-License-Identifier: MIT
#include "pool/vm/host/monitor.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>

#include "base/system.h"
#include "pool/vm/host/commands.h"
#include "pool/vm/host/dial.h"
#include "pool/vm/stream.h"
#include "protocol/wire.h"

#define LISTENERS_MAX 1024
#define GROUPS_MAX 1024
#define ANSWER_PATIENCE_US 30000000
#define ANSWER_CHECK_MS 100
/* How long sbx-vm gets to say why QEMU has ended. */
#define REASON_MS 1000
/* Above the IDs of the commands' streams. */
#define FIRST_ACCEPTED (1ULL << 62)

struct listener {
	int fd;
	uint64_t port;
};

static struct monitor {
	const struct spec *spec;
	struct guest guest;
	struct wire worker, vmm;
	struct wire client;	/* of a snapshot. The guest is paused until it closes */
	struct message request; /* the client's, until it is answered */
	uint64_t answer_by_us;
	bool told_ready;
	struct listener listeners[LISTENERS_MAX];
	size_t listener_count;
	uint64_t accepted;
	int failure;
	struct sbx_error err;
} monitor;

/* The guest needs only the limits, and the ports that lead out of its loopback. */
static void add_guest_spec(struct buffer *out)
{
	auto_buffer struct buffer steps = { 0 };
	const struct buffer none = { 0 };

	for (const struct step *step = NULL; (step = spec_next_step(monitor.spec, step));)
		if (step->kind == STEP_FORWARD)
			buffer_add(&steps, step, step->size);
	spec_encode(out,
		    (struct spec_header){ .flags = monitor.spec->header->flags &
						   (SPEC_PROXY | SPEC_IMAGE),
					  .limits = monitor.spec->header->limits },
		    &steps, &none, &none, "");
}

static void start_guest(const struct rlimit *open_files)
{
	struct vm_start start = { .open_files = { open_files->rlim_cur, open_files->rlim_max },
				  .uid = getuid(),
				  .gid = getgid() };
	auto_buffer struct buffer rest = { 0 };
	gid_t groups[GROUPS_MAX];
	int count = getgroups(GROUPS_MAX, groups);

	if (monitor.guest.state != GUEST_CLONED)
		return;
	for (; (int)start.group_count < count; start.group_count++)
		buffer_add(&rest, &(uint64_t){ groups[start.group_count] }, sizeof(uint64_t));
	add_guest_spec(&rest);
	gethostname(start.host_name, sizeof(start.host_name) - 1);
	clock_gettime(CLOCK_REALTIME, &start.now);
	if (rest.failed || getrandom(start.entropy, sizeof(start.entropy), 0) < 0)
		monitor.failure = error_system(&monitor.err, errno, "cannot start the guest");
	port_send_with(&monitor.guest.port, VM_START, 0, &start, sizeof(start), rest.data,
		       rest.size);
	monitor.guest.state = GUEST_STARTING;
}

static void on_connection(void *owner, short events)
{
	const struct listener *listener = owner;
	int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	uint64_t id = FIRST_ACCEPTED + monitor.accepted++;

	if (fd >= 0 && stream_open(&monitor.guest.port, id, fd, STREAM_READS | STREAM_WRITES))
		port_send(&monitor.guest.port, VM_ACCEPT, id, &listener->port,
			  sizeof(listener->port));
}

/* A port that cannot be bound here could not be bound by a command either. */
static void open_listeners(void)
{
	for (const struct step *step = NULL; (step = spec_next_step(monitor.spec, step));) {
		if (step->kind != STEP_FORWARD || !(step->flags & FORWARD_NEVER))
			continue;
		for (uint64_t port = step->device; port <= step->inode && port <= UINT16_MAX &&
						   monitor.listener_count < LISTENERS_MAX;
		     port++)
			monitor.listeners[monitor.listener_count++] =
				(struct listener){ dial_listen(port), port };
	}
}

static void on_client(void *owner, short events)
{
	if (wire_fill(&monitor.client) == -EAGAIN)
		return;
	wire_done(&monitor.client);
	message_done(&monitor.request);
}

static void resume(struct guest *guest)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	port_release(&guest->port);
	port_send(&guest->port, VM_RESUME, 0, &now, sizeof(now));
	guest->state = GUEST_RUNNING;
}

static void refuse_client(enum sbx_code code, const char *why)
{
	struct sbx_error err;

	error_set(&err, code, "%s", why);
	wire_refuse(monitor.client.fd, &err);
	message_done(&monitor.request);
}

static void save(void)
{
	auto_message struct message reply = { 0 };
	struct sbx_error err;

	if (wire_send(monitor.vmm.fd, message_new("save"), monitor.request.fds + 1,
		      monitor.request.fd_count - 1, &err) ||
	    wire_receive(&monitor.vmm, -1, &reply, &err) || message_expect(&reply, "done", &err))
		wire_refuse(monitor.client.fd, &err);
	else
		wire_send(monitor.client.fd, message_new("done"), NULL, 0, NULL);
	message_done(&monitor.request);
}

static void advance_client(void)
{
	struct guest *guest = &monitor.guest;

	if (guest->state == GUEST_PAUSED && monitor.client.fd < 0)
		resume(guest);
	if (!monitor.request.json)
		return;
	if (guest->state == GUEST_RUNNING && message_is(&monitor.request, "resume")) {
		wire_send(monitor.client.fd, message_new("done"), NULL, 0, NULL);
		wire_done(&monitor.client);
		message_done(&monitor.request);
		return;
	}
	if (guest->state == GUEST_RUNNING) {
		port_send(&guest->port, VM_PAUSE, 0, NULL, 0);
		port_hold(&guest->port);
		guest->state = GUEST_PAUSING;
	}
	if (guest->state == GUEST_PAUSED)
		save();
	else if (clock_now_us() > monitor.answer_by_us)
		refuse_client(SBX_ERR_TIMEOUT, "the virtual machine does not answer");
}

static void take_client(struct message *request)
{
	struct sbx_error err;

	if (monitor.client.fd >= 0) {
		error_set(&err, SBX_ERR_UNAVAILABLE, "another snapshot is being taken");
		wire_refuse(request->fds[0], &err);
		return;
	}
	monitor.client = (struct wire){ take_fd(&request->fds[0]) };
	monitor.request = *request;
	*request = (struct message){ 0 };
	monitor.answer_by_us = clock_now_us() + ANSWER_PATIENCE_US;
}

static void serve_worker(struct message *request)
{
	uint64_t number = field_number(request->json, "number");

	if (message_is(request, "command") && request->fd_count)
		commands_add(&monitor.guest, number, take_fd(&request->fds[0]));
	else if ((message_is(request, "save") || message_is(request, "resume")) &&
		 request->fd_count)
		take_client(request);
	else if (message_is(request, "kill"))
		commands_kill(&monitor.guest, number);
}

/* Whatever the worker says, the sandbox's files are in place by then. */
static void on_worker(void *open_files, short events)
{
	int ret = wire_fill(&monitor.worker);

	start_guest(open_files);
	while (!ret) {
		auto_message struct message request = { 0 };

		ret = wire_take(&monitor.worker, &request, NULL);
		if (ret <= 0)
			break;
		serve_worker(&request);
		ret = 0;
	}
	if (ret && ret != -EAGAIN)
		monitor.failure =
			error_system(&monitor.err, ret, "the monitor has lost the worker");
}

static int explain_end(struct sbx_error *err)
{
	auto_message struct message reason = { 0 };
	int ret = monitor.guest.port.error;

	if (monitor.guest.failure[0])
		return error_set(err, SBX_ERR_INTERNAL, "the virtual machine has failed: %s",
				 monitor.guest.failure);
	if (ret != -ECONNRESET && ret != -EPIPE)
		return error_system(err, ret, "the virtual machine was ended for what it sent");
	if (!wire_receive(&monitor.vmm, REASON_MS, &reason, NULL) && message_is(&reason, "error"))
		return message_expect(&reason, "done", err);
	return error_set(err, SBX_ERR_UNAVAILABLE, "the virtual machine has ended");
}

static void tell_ready(void)
{
	if (!monitor.told_ready)
		wire_send(monitor.worker.fd, message_new("ready"), NULL, 0, NULL);
	monitor.told_ready = true;
}

static int serve(struct rlimit *open_files)
{
	struct guest *guest = &monitor.guest;
	struct watches watches = { 0 };
	int ret = 0;

	while (!ret && !monitor.failure && !guest->port.error) {
		bool accepts = guest->state == GUEST_RUNNING && !port_is_full(&guest->port);

		if (guest->state == GUEST_RUNNING)
			tell_ready();
		advance_client();
		watches_add(&watches, monitor.client.fd, POLLIN, on_client, NULL);
		watches_add(&watches, monitor.worker.fd, POLLIN, on_worker, open_files);
		for (size_t i = 0; accepts && i < monitor.listener_count; i++)
			watches_add(&watches, monitor.listeners[i].fd, POLLIN, on_connection,
				    &monitor.listeners[i]);
		guest_watch(guest, &watches);
		if (!guest->port.error)
			ret = watches_run(&watches, monitor.request.json ? ANSWER_CHECK_MS : -1);
	}
	if (ret)
		return error_system(&monitor.err, ret, "the monitor cannot go on");
	return monitor.failure ?: explain_end(&monitor.err);
}

/* Sets *RESTORED if the VM is a snapshot's. Returns the port. */
static int clone_machine(bool first, bool *restored, struct sbx_error *err)
{
	const struct step *layer = first ? spec_find_step(monitor.spec, STEP_LAYER) : NULL;
	auto_json struct json_object *profile = json_tokener_parse(monitor.spec->profile);
	struct json_object *request = message_new("clone");
	auto_message struct message reply = { 0 };
	int ret;

	field_set_text(request, "template", field_text(profile, "template"));
	field_set_text(request, "layer", layer ? layer->path : NULL);
	/* If this fails, sbx-vm may have left its reason. */
	wire_send(monitor.vmm.fd, request, NULL, 0, NULL);
	ret = wire_receive(&monitor.vmm, -1, &reply, err) ?: message_expect(&reply, "cloned", err);
	if (!ret && (reply.fd_count != 1 || fd_set_nonblocking(reply.fds[0])))
		return error_set(err, SBX_ERR_PROTOCOL, "sbx-vm gave no port");
	*restored = field_flag(reply.json, "restored");
	return ret ?: take_fd(&reply.fds[0]);
}

static void interrupt(int number)
{
}

static void prepare_process(struct rlimit *open_files)
{
	prctl(PR_SET_NAME, "sbx-monitor");
	umask(0);
	getrlimit(RLIMIT_NOFILE, open_files);
	fd_raise_limit();
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL);
}

int monitor_run(const struct spec *spec, bool first)
{
	struct rlimit open_files;
	bool restored = false;
	int port_fd;

	prepare_process(&open_files);
	monitor.spec = spec;
	monitor.worker.fd = MONITOR_FD_WORKER;
	monitor.vmm.fd = MONITOR_FD_VMM;
	monitor.client.fd = -1;
	port_fd = clone_machine(first, &restored, &monitor.err);
	guest_init(&monitor.guest, port_fd < 0 ? -1 : port_fd, open("/", O_PATH | O_CLOEXEC));
	if (port_fd >= 0) {
		open_listeners();
		/* A snapshot's processes must not run before its temporary folders are filled. */
		if (restored)
			tell_ready();
		else
			start_guest(&open_files);
		serve(&open_files);
	}
	wire_refuse(monitor.worker.fd, &monitor.err);
	wire_refuse(monitor.client.fd, &monitor.err);
	guest_done(&monitor.guest, monitor.err.message);
	return 1;
}
