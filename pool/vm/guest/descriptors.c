// SPDX-License-Identifier: MIT
#include "pool/vm/guest/descriptors.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/system.h"
#include "pool/vm/stream.h"
#include "pool/worker/child.h"

enum {
	OWN,
	COMMANDS
};

static int open_terminal(const struct vm_exec *exec, int ends[2])
{
	ends[OWN] = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (ends[OWN] < 0 || unlockpt(ends[OWN]) < 0)
		return -1;
	ends[COMMANDS] = ioctl(ends[OWN], TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	ioctl(ends[OWN], TIOCSWINSZ, &exec->window);
	return tcsetattr(ends[COMMANDS], TCSANOW, &exec->terminal);
}

/* Returns the stream's flags, or -1. */
static int open_ends(enum vm_descriptor_type type, const struct vm_exec *exec, int ends[2])
{
	const int both = STREAM_READS | STREAM_WRITES;
	int reversed[2];

	if (type == VM_FD_TERMINAL)
		return open_terminal(exec, ends) ?: (int)(both | STREAM_TERMINAL | STREAM_MASTER);
	if (type == VM_FD_SOCKET)
		return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
			       ?: (int)(both | STREAM_FOLLOWS);
	if (type == VM_FD_OUTPUT)
		return pipe2(ends, O_CLOEXEC) ?: (int)STREAM_READS;
	if (pipe2(reversed, O_CLOEXEC) < 0)
		return -1;
	ends[OWN] = reversed[1];
	ends[COMMANDS] = reversed[0];
	return STREAM_WRITES;
}

/* Returns the command's end. */
static int open_one(uint64_t command, const struct vm_exec *exec, size_t index)
{
	enum vm_descriptor_type type = ((const struct vm_descriptor *)(exec + 1))[index].type;
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	struct stream *stream;
	int flags;

	if (type == VM_FD_NULL)
		return must(open("/dev/null", O_RDWR | O_CLOEXEC), "/dev/null");
	flags = open_ends(type, exec, ends);
	/* As its owner, the command can open it again as /dev/stdout. */
	if (flags < 0 || fchown(ends[COMMANDS], agent.start.uid, agent.start.gid) < 0 ||
	    fd_set_nonblocking(ends[OWN]))
		return -errno;
	stream = stream_open(&agent.port, command + index, take_fd(&ends[OWN]), flags);
	if (!stream)
		return -ENFILE;
	stream->command = command;
	stream->modes = exec->terminal.c_lflag & VM_MODE_FLAGS;
	return take_fd(&ends[COMMANDS]);
}

int descriptors_open(struct descriptors *descriptors, uint64_t command, const struct vm_exec *exec)
{
	const struct vm_descriptor *all = (const struct vm_descriptor *)(exec + 1);
	struct launch *launch = &descriptors->launch;

	*launch = (struct launch){ .stdio = { -1, -1, -1 }, .terminal = -1 };
	for (size_t i = 0; i < exec->descriptor_count; i++) {
		int fd = all[i].first == i ? open_one(command, exec, i)
					   : descriptors->fds[all[i].first];

		if (fd < 0)
			return fd;
		descriptors->fds[descriptors->count++] = all[i].first == i ? fd : -1;
		if (all[i].number >= STDIO_COUNT) {
			launch->passed.numbers[launch->passed.count] = all[i].number;
			launch->passed.fds[launch->passed.count++] = fd;
			continue;
		}
		launch->stdio[all[i].number] = fd;
		if (all[i].type == VM_FD_TERMINAL && launch->terminal < 0)
			launch->terminal = all[i].number;
	}
	return 0;
}

void descriptors_done(struct descriptors *descriptors)
{
	while (descriptors->count)
		close_fd(&descriptors->fds[--descriptors->count]);
}

void descriptors_resize(uint64_t command, const struct winsize *window)
{
	for (struct stream *stream = agent.port.streams; stream; stream = stream->next)
		if (stream->command == command && stream->flags & STREAM_TERMINAL)
			ioctl(stream->fd, TIOCSWINSZ, window);
}

void descriptors_finish(uint64_t command, bool failed)
{
	for (struct stream *stream = agent.port.streams; stream; stream = stream->next)
		if (stream->command == command)
			stream_finish(stream);
	for (uint64_t id = command; failed && id < command + STDIO_COUNT + SBX_FDS_MAX; id++)
		if (!stream_find(&agent.port, id))
			port_send(&agent.port, VM_RESET, id, NULL, 0);
}
