// SPDX-License-Identifier: MIT
#include "pool/vm/host/commands.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <utlist.h>

#include "base/file.h"
#include "base/system.h"
#include "pool/vm/stream.h"

#define EXIT_OWN_FAILURE 125
/* Figures go into JSON, whose readers may have only doubles. */
#define FIGURE_MASK ((1ULL << 53) - 1)
#define STATUS_MASK 0xffff

struct errand {
	struct errand *prev, *next;
	struct vm_frame frame;
	char payload[];
};

struct vm_command {
	struct guest *guest;
	uint64_t id;
	int fd; /* -1 once the stand-in has gone */
	bool started;
	bool exited; /* in the guest. Its output may still be on its way */
	struct vm_exit exit;
	struct errand *errands; /* the stand-in has the first */
	struct vm_command *prev, *next;
};

static struct vm_command *find(struct guest *guest, uint64_t id)
{
	struct vm_command *command;

	DL_SEARCH_SCALAR(guest->commands, command, id, id);
	return command;
}

void commands_add(struct guest *guest, uint64_t number, int fd)
{
	struct vm_command *command = malloc(sizeof(*command));

	if (!command || fd_set_nonblocking(fd)) {
		free(command);
		close(fd);
		return;
	}
	*command = (struct vm_command){ guest, number * VM_COMMAND_STEP, fd };
	DL_APPEND(guest->commands, command);
}

void commands_kill(struct guest *guest, uint64_t number)
{
	const struct vm_signal signal = { SIGKILL };

	port_send(&guest->port, VM_SIGNAL, number * VM_COMMAND_STEP, &signal, sizeof(signal));
}

bool commands_is_killed(struct guest *guest, uint64_t id)
{
	const struct vm_command *command = find(guest, id);

	return command && command->fd < 0;
}

static void finish_first(struct vm_command *command, struct vm_reply reply, int fd)
{
	struct errand *errand = command->errands;

	DL_DELETE(command->errands, errand);
	command->guest->errand_count--;
	guest_finish_errand(command->guest, &errand->frame, reply, fd);
	free(errand);
}

static void send_first(struct vm_command *command)
{
	while (command->errands && packet_send(command->fd, command->errands->frame,
					       command->errands->payload, NULL, 0))
		finish_first(command, (struct vm_reply){ -EINTR }, -1);
}

void commands_run_errand(struct guest *guest, const struct vm_frame *frame, const void *payload)
{
	struct vm_command *command = find(guest, ((const struct vm_caller *)payload)->command);
	struct errand *errand = NULL;

	if (!command || !command->started) {
		guest_run_errand(guest, frame, payload);
		return;
	}
	if (guest->errand_count < GUEST_ERRANDS_MAX)
		errand = malloc(sizeof(*errand) + frame->size);
	if (!errand) {
		guest_finish_errand(guest, frame, (struct vm_reply){ -ENOMEM }, -1);
		return;
	}
	errand->frame = *frame;
	memcpy(errand->payload, payload, frame->size);
	DL_APPEND(command->errands, errand);
	guest->errand_count++;
	if (command->errands == errand)
		send_first(command);
}

int commands_receive(struct guest *guest, const struct vm_frame *frame, const void *payload)
{
	struct vm_command *command = find(guest, frame->id);
	int unread;

	if (frame->size != (frame->kind == VM_EXIT ? sizeof(struct vm_exit) : 0))
		return -EPROTO;
	if (!command || !command->started || command->exited)
		return 0;
	if (frame->kind == VM_STOPPED) {
		/* Stops must not fill the socket, which needs room for an errand and the exit. */
		if (!ioctl(command->fd, TIOCOUTQ, &unread) &&
		    unread < 2 * (int)sizeof(struct packet))
			packet_send(command->fd, *frame, NULL, NULL, 0);
		return 0;
	}
	command->exited = true;
	command->exit = *(const struct vm_exit *)payload;
	command->exit.status &= STATUS_MASK;
	command->exit.cpu_us &= FIGURE_MASK;
	command->exit.memory_peak &= FIGURE_MASK;
	command->exit.error[VM_ERROR_SIZE - 1] = '\0';
	return 0;
}

static void open_stream(struct vm_command *command, const struct vm_descriptor *descriptor,
			size_t index, int *fd)
{
	static const unsigned int flags[] = {
		[VM_FD_INPUT] = STREAM_READS,
		[VM_FD_OUTPUT] = STREAM_WRITES,
		[VM_FD_SOCKET] = STREAM_READS | STREAM_WRITES | STREAM_FOLLOWS,
		[VM_FD_TERMINAL] = STREAM_READS | STREAM_WRITES | STREAM_TERMINAL,
	};
	struct stream *stream;

	if (descriptor->first != index || descriptor->type == VM_FD_NULL ||
	    descriptor->type >= ARRAY_SIZE(flags))
		return;
	stream = stream_open(&command->guest->port, command->id + index, take_fd(fd),
			     flags[descriptor->type] | STREAM_SHARED);
	if (stream)
		stream->command = command->id;
}

static int start(struct vm_command *command, struct packet *packet)
{
	auto_buffer struct buffer payload = { 0 };
	size_t count = packet->fd_count - 1;
	struct vm_exec *exec;

	if (command->started || !packet->fd_count ||
	    file_read_fd(packet->fds[0], VM_HOST_FRAME_MAX, &payload) ||
	    payload.size < sizeof(*exec) + count * sizeof(struct vm_descriptor))
		return -EPROTO;
	exec = (struct vm_exec *)payload.data;
	if (exec->descriptor_count != count)
		return -EMFILE;
	clock_gettime(CLOCK_REALTIME, &exec->now);
	port_send(&command->guest->port, VM_EXEC, command->id, payload.data, payload.size);
	for (size_t i = 0; i < count; i++)
		open_stream(command, (const struct vm_descriptor *)(exec + 1) + i, i,
			    &packet->fds[1 + i]);
	command->started = true;
	return 0;
}

static int serve_packet(struct vm_command *command, struct packet *packet, bool lacks_fd)
{
	if (packet->frame.kind == VM_EXEC)
		return start(command, packet);
	if (packet->frame.kind == VM_SIGNAL) {
		port_send(&command->guest->port, VM_SIGNAL, command->id, &packet->signal,
			  sizeof(packet->signal));
		return 0;
	}
	if (packet->frame.kind != VM_REPLY || !command->errands)
		return -EPROTO;
	if (lacks_fd)
		packet->reply.result = -EMFILE;
	finish_first(command, packet->reply, packet->fd_count ? take_fd(&packet->fds[0]) : -1);
	send_first(command);
	return 0;
}

static void let_go(struct vm_command *command)
{
	close_fd(&command->fd);
	send_first(command);
	for (struct stream *stream = command->guest->port.streams; stream; stream = stream->next)
		if (stream->command == command->id)
			stream_reset(stream);
}

static void on_packet(void *owner, short events)
{
	struct vm_command *command = owner;
	static struct packet packet;
	int ret = packet_receive(command->fd, &packet);

	if (!ret || ret == -EMFILE)
		ret = serve_packet(command, &packet, ret);
	packet_done(&packet);
	if (!ret || ret == -EAGAIN)
		return;
	if (command->started)
		commands_kill(command->guest, command->id / VM_COMMAND_STEP);
	let_go(command);
}

static bool has_output_left(const struct vm_command *command)
{
	for (struct stream *stream = command->guest->port.streams; stream; stream = stream->next)
		if (stream->command == command->id && stream->flags & STREAM_WRITES)
			return true;
	return false;
}

static void command_end(struct vm_command *command)
{
	packet_send(command->fd, (struct vm_frame){ sizeof(command->exit), VM_EXIT },
		    &command->exit, NULL, 0);
	let_go(command);
	DL_DELETE(command->guest->commands, command);
	free(command);
}

static bool is_over(const struct vm_command *command)
{
	if (command->fd < 0)
		return command->exited || !command->started;
	return command->exited && !command->errands && !has_output_left(command);
}

void commands_watch(struct guest *guest, struct watches *watches)
{
	struct vm_command *command, *next;

	DL_FOREACH_SAFE(guest->commands, command, next) {
		if (is_over(command))
			command_end(command);
		else if (guest->state >= GUEST_RUNNING)
			watches_add(watches, command->fd, POLLIN, on_packet, command);
	}
}

void commands_end_all(struct guest *guest, const char *why)
{
	struct vm_command *command, *next;

	DL_FOREACH_SAFE(guest->commands, command, next) {
		command->exit = (struct vm_exit){ .status = W_EXITCODE(EXIT_OWN_FAILURE, 0) };
		snprintf(command->exit.error, sizeof(command->exit.error), "%s", why);
		command_end(command);
	}
}
