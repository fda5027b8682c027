// SPDX-License-Identifier: MIT
#include "pool/worker/tools.h"

#include <fcntl.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <utlist.h>

#include "base/file.h"
#include "base/system.h"
#include "pool/worker/command.h"
#include "pool/worker/events.h"
#include "pool/worker/relay.h"
#include "protocol/tools.h"

#define BACKLOG 1024
#define COMM_FILE_MAX 64
#define TEXT_MAX 1024

struct gate {
	struct worker *worker;
	int pair[2]; /* over which the command's process sends the listener */
	struct event *arriving;
	int listener_fd;
	struct event *listening; /* NULL until the listener has arrived */
	struct sockaddr_un address;
	struct channel *client; /* NULL once it has gone */
	uint64_t cmd_cgroup_id;
	struct relay *relays[TOOLS_CALLERS_MAX];
};

static struct relay **free_place(struct gate *gate)
{
	for (size_t i = 0; i < TOOLS_CALLERS_MAX; i++)
		if (!gate->relays[i])
			return &gate->relays[i];
	return NULL;
}

/* Callers wait in the backlog while there is no free relay slot, or the client does not read. */
static void update_listening(void *owner)
{
	struct gate *gate = owner;

	if (!gate->listening)
		return;
	if (!gate->client || (free_place(gate) && !channel_is_busy(gate->client)))
		event_add(gate->listening, NULL);
	else
		event_del(gate->listening);
}

static void report(struct gate *gate, pid_t pid, uint64_t cmd_cgroup_id, const char *target,
		   const char *rule)
{
	struct json_object *events = message_new("refused");
	auto_close int pidfd = pidfd_open(pid, 0);
	auto_buffer struct buffer comm = { 0 };
	struct command *command;
	char path[32];

	DL_FOREACH(gate->worker->commands, command)
		command->refused |= command->cmd_cgroup.id == cmd_cgroup_id;
	snprintf(path, sizeof(path), "/proc/%d/comm", pid);
	if (!file_read(AT_FDCWD, path, COMM_FILE_MAX, &comm) && comm.size)
		field_set(events, "comm",
			  json_object_new_string_len(comm.data, (int)comm.size - 1));
	field_set(events, "target",
		  json_object_new_string_len(target, (int)strnlen(target, TEXT_MAX)));
	field_set(events, "rule", json_object_new_string_len(rule, (int)strnlen(rule, TEXT_MAX)));
	field_set_flag(events, "tool", true);
	field_set_number(events, "time_us", clock_wall_us());
	field_set_number(events, "leaf", cmd_cgroup_id);
	events_send(gate->worker, events, pidfd);
}

static void on_call_ended(void *owner, struct relay *relay)
{
	struct gate *gate = owner;

	for (size_t i = 0; i < TOOLS_CALLERS_MAX; i++)
		if (gate->relays[i] == relay)
			relay_free(take_ptr(&gate->relays[i]));
	update_listening(gate);
}

/* Takes *FD on success. */
static int admit(struct gate *gate, int *fd, struct sbx_error *err)
{
	auto_cleanup(close_pair) int pair[2] = { -1, -1 };
	struct relay **place = free_place(gate);
	socklen_t size = sizeof(struct ucred);
	struct json_object *message;
	struct ucred peer = { 0 };
	uint64_t cmd_cgroup_id;

	getsockopt(*fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	cmd_cgroup_id = peer.pid > 0 ? cmd_cgroup_id_of(&gate->worker->cgroups, peer.pid) : 0;
	if (cmd_cgroup_id != gate->cmd_cgroup_id) {
		if (cmd_cgroup_id)
			report(gate, peer.pid, cmd_cgroup_id, "tools",
			       "the socket of another command");
		return error_set(err, SBX_ERR_FORBIDDEN, "these tools belong to another command");
	}
	if (!gate->client || !place)
		return error_set(err, SBX_ERR_UNAVAILABLE,
				 "the program that offered the tools has gone");
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_system(err, errno, "cannot pass the call on");
	*place = relay_new(gate->worker->loop, fd, &pair[0], on_call_ended, gate);
	if (!*place)
		return error_memory(err);
	message = message_new("caller");
	field_set_number(message, "pid", peer.pid);
	channel_send_fd(gate->client, message, pair[1]);
	return 0;
}

static void turn_away(int fd, const struct sbx_error *err)
{
	auto_json struct json_object *reply = message_error(NULL, err);
	auto_buffer struct buffer line = { 0 };

	json_printable(&line, reply);
	buffer_add_text(&line, "\n");
	wire_write(fd, line.data, line.size, NULL, 0, MSG_DONTWAIT);
	relay_close_inner(fd);
}

static void on_caller(int listener_fd, short what, void *context)
{
	int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct gate *gate = context;
	struct sbx_error err;

	if (fd >= 0 && admit(gate, &fd, &err))
		turn_away(fd, &err);
	update_listening(gate);
}

/* Has no reply. The client sends it before it answers the caller, so it precedes the result. */
static int serve_refused(void *owner, struct message *request, struct sbx_error *err)
{
	struct gate *gate = owner;

	report(gate, (pid_t)field_number(request->json, "pid"), gate->cmd_cgroup_id,
	       field_text(request->json, "target"), field_text(request->json, "rule"));
	return 0;
}

static void on_message(void *owner, struct message *message)
{
	static const struct request_kind routes[] = {
		{ "refused", "pid:n! target:s! rule:s!", serve_refused },
		{ NULL },
	};
	struct gate *gate = owner;

	channel_route(gate->client, routes, message);
}

static void on_closed(void *owner)
{
	struct gate *gate = owner;

	channel_free(take_ptr(&gate->client));
	update_listening(gate);
}

void gate_free(struct gate *gate)
{
	if (!gate)
		return;
	if (gate->client && gate->cmd_cgroup_id)
		channel_catch_up(gate->client);
	for (size_t i = 0; i < TOOLS_CALLERS_MAX; i++)
		relay_free(gate->relays[i]);
	channel_free(gate->client);
	if (gate->arriving)
		event_free(gate->arriving);
	if (gate->listening)
		event_free(gate->listening);
	close_fd(&gate->pair[1]);
	if (gate->pair[0] >= 0)
		relay_close_inner(gate->pair[0]);
	if (gate->listener_fd >= 0)
		relay_close_inner(gate->listener_fd);
	free(gate);
}
DEFINE_CLEANUP(struct gate *, gate_free)

int gate_listen(const struct gate *gate)
{
	auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	ssize_t sent;

	if (fd < 0 ||
	    bind(fd, (const struct sockaddr *)&gate->address, sizeof(gate->address)) < 0 ||
	    listen(fd, BACKLOG) < 0)
		return -errno;
	sent = wire_write(gate->pair[1], "", 1, &fd, 1, MSG_DONTWAIT);
	return sent < 0 ? (int)sent : 0;
}

static void on_listener(int pair_fd, short what, void *context)
{
	struct gate *gate = context;
	struct wire wire = { pair_fd };

	if (!wire_fill(&wire) && wire.fd_count)
		gate->listener_fd = wire.fds[0];
	buffer_done(&wire.input);
	if (gate->listener_fd >= 0)
		gate->listening = event_new(gate->worker->loop, gate->listener_fd,
					    EV_READ | EV_PERSIST, on_caller, gate);
	update_listening(gate);
}

int gate_new(struct worker *worker, const char *name, int *client_fd, struct gate **out,
	     struct sbx_error *err)
{
	static const struct channel_handlers handlers = { on_message, on_closed, update_listening };
	auto_cleanup(gate_free_ptr) struct gate *gate = malloc(sizeof(*gate));

	if (!gate)
		return error_memory(err);
	*gate = (struct gate){ worker, { -1, -1 }, .listener_fd = -1, .address = { AF_UNIX } };
	snprintf(gate->address.sun_path, sizeof(gate->address.sun_path), EXEC_FILES_FOLDER "/%s",
		 name);
	if (!wire_accepts(*client_fd))
		return error_set(err, SBX_ERR_PROTOCOL, "tools need a unix stream socket");
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate->pair) < 0)
		return error_system(err, errno, "cannot prepare the tools' socket");
	gate->arriving = event_new(worker->loop, gate->pair[0], EV_READ, on_listener, gate);
	gate->client = channel_new(worker->loop, *client_fd, &handlers, gate);
	if (gate->client)
		take_fd(client_fd);
	if (!gate->arriving || !gate->client)
		return error_memory(err);
	*out = take_ptr(&gate);
	return 0;
}

void gate_open(struct gate *gate, uint64_t cmd_cgroup_id)
{
	gate->cmd_cgroup_id = cmd_cgroup_id;
	close_fd(&gate->pair[1]);
	event_add(gate->arriving, NULL);
}
