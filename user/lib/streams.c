// SPDX-License-Identifier: MIT
#include "lib/streams.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/system.h"

#define INPUT_WAITING_MAX (64U << 20)
#define ROWS_DEFAULT 24
#define COLUMNS_DEFAULT 80

int sbx_pty_open(struct sbx_sandbox *sandbox, int *master, int *slave, struct sbx_error *err)
{
	auto_message struct message reply = { 0 };
	int ret = link_call(&sandbox->worker, message_new("pty"), -1, "pty", &reply, err);

	if (ret)
		return ret;
	ret = ioctl(reply.fd_count ? reply.fds[0] : -1, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (ret < 0)
		return error_system(err, errno, "cannot open the sandbox's terminal");
	*master = take_fd(&reply.fds[0]);
	*slave = ret;
	return 0;
}

int sbx_pty_leave(struct sbx_sandbox *sandbox, int master, struct sbx_error *err)
{
	return connection_send(&sandbox->worker.first, message_new("drain"), &master, 1, err);
}

int streams_resize(const struct streams *streams, unsigned int rows, unsigned int columns,
		   struct sbx_error *err)
{
	struct winsize size = { .ws_row = rows, .ws_col = columns };

	if (streams->master < 0)
		return error_set(err, SBX_ERR_INVALID, "the command has no terminal");
	if (rows > UINT16_MAX || columns > UINT16_MAX)
		return error_set(err, SBX_ERR_INVALID, "a terminal has up to %d rows and columns",
				 UINT16_MAX);
	if (ioctl(streams->master, TIOCSWINSZ, &size) < 0)
		return error_system(err, errno, "cannot resize the command's terminal");
	return 0;
}

static int open_terminal(struct streams *streams, struct sbx_sandbox *sandbox,
			 const struct sbx_exec_opts *opts, int stdio[3], struct sbx_error *err)
{
	int ret = sbx_pty_open(sandbox, &streams->master, &streams->theirs[1], err);

	if (ret)
		return ret;
	stdio[0] = stdio[1] = stdio[2] = streams->theirs[1];
	streams->ends[0] = fcntl(streams->master, F_DUPFD_CLOEXEC, 3);
	streams->ends[1] = fcntl(streams->master, F_DUPFD_CLOEXEC, 3);
	ret = streams->ends[0] < 0 || streams->ends[1] < 0 ? -errno
							   : fd_set_nonblocking(streams->master);
	if (ret)
		return error_system(err, ret, "cannot set up the terminal");
	return streams_resize(streams, opts->rows ?: ROWS_DEFAULT, opts->columns ?: COLUMNS_DEFAULT,
			      err);
}

static void add_input(struct streams *streams, const char *data, size_t size)
{
	buffer_add(&streams->input, data, size);
	if (size)
		streams->mid_line = data[size - 1] != '\n' && data[size - 1] != '\r';
}

/* Within a line, the end-of-file key only hands over what was typed, so it takes a second one. */
static void type_end_of_file(struct streams *streams)
{
	struct termios modes;

	if (tcgetattr(streams->master, &modes) < 0)
		return;
	if (streams->mid_line && modes.c_lflag & ICANON)
		buffer_add(&streams->input, &modes.c_cc[VEOF], 1);
	buffer_add(&streams->input, &modes.c_cc[VEOF], 1);
}

static int open_pipe(struct streams *streams, int index)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	streams->ends[index] = ends[!index];
	streams->theirs[index] = ends[!!index];
	return fcntl(streams->ends[index], F_SETFL, O_NONBLOCK) < 0 ? -errno : 0;
}

int streams_open(struct streams *streams, struct sbx_sandbox *sandbox,
		 const struct sbx_exec_opts *opts, int stdio[3], struct sbx_error *err)
{
	bool terminal = opts->flags & SBX_EXEC_PTY;
	bool stays_open = terminal || opts->flags & SBX_EXEC_STDIN;
	bool has_input = stays_open || opts->input_size;
	int ret = 0;

	*streams = (struct streams){ .ends = { -1, -1, -1 },
				     .theirs = { -1, -1, -1 },
				     .master = -1,
				     .input_ends = !stays_open };
	if (opts->stdio && (terminal || (has_input && opts->stdio[0] != SBX_STDIO_DEFAULT)))
		return error_set(err, SBX_ERR_INVALID,
				 "`stdio` excludes a terminal and other input");
	add_input(streams, opts->input, opts->input ? opts->input_size : 0);
	if (streams->input.failed)
		return error_memory(err);
	if (terminal)
		return open_terminal(streams, sandbox, opts, stdio, err);
	for (int i = 0; !ret && i < 3; i++) {
		stdio[i] = opts->stdio ? opts->stdio[i] : SBX_STDIO_DEFAULT;
		if (stdio[i] != SBX_STDIO_DEFAULT || (!i && !has_input))
			continue;
		ret = open_pipe(streams, i);
		stdio[i] = streams->theirs[i];
	}
	return ret ? error_system(err, ret, "cannot make a pipe") : 0;
}

/* The reading end of stdin stays open here, so that writing never raises SIGPIPE. */
void streams_started(struct streams *streams)
{
	close_fd(&streams->theirs[1]);
	close_fd(&streams->theirs[2]);
	streams_flush(streams);
}

void streams_done(struct streams *streams)
{
	for (int i = 0; i < 3; i++) {
		close_fd(&streams->ends[i]);
		close_fd(&streams->theirs[i]);
	}
	close_fd(&streams->master);
	buffer_done(&streams->input);
}

bool streams_want_to_write(const struct streams *streams)
{
	return streams->ends[0] >= 0 && streams->input_sent < streams->input.size;
}

void streams_flush(struct streams *streams)
{
	while (streams_want_to_write(streams)) {
		ssize_t sent = write(streams->ends[0], streams->input.data + streams->input_sent,
				     streams->input.size - streams->input_sent);

		if (sent < 0 && (errno == EAGAIN || errno == EINTR))
			return;
		streams->input_sent = sent < 0 ? streams->input.size : streams->input_sent + sent;
	}
	buffer_resize(&streams->input, 0);
	streams->input_sent = 0;
	if (streams->input_ends && streams->master < 0)
		close_fd(&streams->ends[0]);
}

int streams_queue(struct streams *streams, const void *data, size_t size, struct sbx_error *err)
{
	if (streams->input_ends)
		return error_set(err, SBX_ERR_INVALID, "the command's input is not open");
	if (streams->input_sent > streams->input.size / 2) {
		buffer_consume(&streams->input, streams->input_sent);
		streams->input_sent = 0;
	}
	if (size > INPUT_WAITING_MAX ||
	    streams->input.size - streams->input_sent + size > INPUT_WAITING_MAX)
		return error_set(err, SBX_ERR_LIMIT,
				 "%u MiB of input wait for the command to read them",
				 INPUT_WAITING_MAX >> 20);
	streams->input_ends = !data;
	if (data)
		add_input(streams, data, size);
	else if (streams->master >= 0)
		type_end_of_file(streams);
	if (streams->input.failed)
		return error_memory(err);
	streams_flush(streams);
	return 0;
}

bool streams_is_open(const struct streams *streams, int stream)
{
	return streams->ends[stream] >= 0 && !streams->ended[stream];
}

size_t streams_read(struct streams *streams, int stream, char *data, size_t size)
{
	ssize_t got;

	if (!streams_is_open(streams, stream))
		return 0;
	got = TEMP_FAILURE_RETRY(read(streams->ends[stream], data, size));
	/* A terminal's end is EIO. */
	if (!got || (got < 0 && errno != EAGAIN))
		streams->ended[stream] = true;
	return got < 0 ? 0 : got;
}
