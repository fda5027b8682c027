// SPDX-License-Identifier: MIT
/* Reading and writing whole lines, and the raw bytes that come before some. */
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "base/system.h"
#include "rpc/state.h"

#define READ_SIZE 65536
/* How long a client that counts as gone may take to make room for the last replies. */
#define PARTING_MS 2000

/* Returns whether the line is "#N". */
static bool expect_bytes(struct rpc_server *server)
{
	const struct buffer *line = &server->line;

	if (!server->opts.carries_bytes || line->size < 2 || line->data[0] != '#' ||
	    strspn(line->data + 1, "0123456789") != line->size - 1)
		return false;
	server->bytes_due = strtoull(line->data + 1, NULL, 10);
	server->bytes.failed |= server->bytes_due > RPC_BYTES_MAX - server->bytes.size;
	buffer_reserve(&server->bytes, server->bytes_due);
	return true;
}

struct buffer rpc_take_bytes(struct rpc_server *server)
{
	struct buffer bytes = server->bytes;

	server->bytes = (struct buffer){ 0 };
	return bytes;
}

static void end_line(struct rpc_server *server, rpc_line_fn *take)
{
	struct buffer *line = &server->line;

	if (server->overlong || line->failed) {
		take(server, NULL, 0);
		buffer_done(&server->bytes);
	} else if (line->size && strspn(line->data, " \t\r") < line->size &&
		   !expect_bytes(server)) {
		if (server->opts.carries_bytes)
			rpc_restore_bytes(line);
		take(server, line->data, line->size);
		buffer_done(&server->bytes);
	}
	buffer_done(line);
	server->overlong = false;
}

/* Takes raw bytes, or a line or its start. Returns how much that was. */
static size_t take_piece(struct rpc_server *server, const char *data, size_t size,
			 rpc_line_fn *take)
{
	const char *newline;

	if (server->bytes_due) {
		size = MIN(size, server->bytes_due);
		buffer_add(&server->bytes, data, size);
		server->bytes_due -= size;
		return size;
	}
	newline = memchr(data, '\n', size);
	size = newline ? (size_t)(newline - data) : size;
	server->overlong |= server->line.size + size > RPC_LINE_MAX;
	if (!server->overlong)
		buffer_add(&server->line, data, size);
	if (newline)
		end_line(server, take);
	return size + !!newline;
}

bool rpc_read_lines(struct rpc_server *server, rpc_line_fn *take)
{
	struct buffer *bytes = &server->bytes;
	bool in_place = server->bytes_due && !bytes->failed;
	char chunk[READ_SIZE];
	ssize_t got =
		in_place ? read(server->opts.input_fd, bytes->data + bytes->size, server->bytes_due)
			 : read(server->opts.input_fd, chunk, sizeof(chunk));

	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return true;
	if (got <= 0) {
		end_line(server, take);
		return false;
	}
	server->heard_us = clock_now_us();
	if (in_place) {
		buffer_resize(bytes, bytes->size + got);
		server->bytes_due -= got;
		return true;
	}
	for (size_t done = 0; done < (size_t)got;)
		done += take_piece(server, chunk + done, got - done, take);
	return true;
}

/* A client that has stopped reading must not keep the server from stopping. */
static bool wait_for_room(const struct rpc_server *server)
{
	struct pollfd fds[] = { { server->opts.output_fd, POLLOUT },
				{ server->opts.stop_fd, POLLIN },
				{ server->gone_fd, POLLIN } };
	int ready = TEMP_FAILURE_RETRY(poll(fds, 3, server->silence_ms ?: -1));

	if (ready > 0 && fds[2].revents)
		ready = TEMP_FAILURE_RETRY(poll(fds, 2, PARTING_MS));
	return ready > 0 && !fds[1].revents;
}

static void skip_written(struct iovec *parts, size_t count, size_t written)
{
	for (; count; count--, parts++) {
		size_t size = MIN(written, parts->iov_len);

		parts->iov_base = (char *)parts->iov_base + size;
		parts->iov_len -= size;
		written -= size;
	}
}

static int write_line(struct rpc_server *server, const struct buffer *text, const void *data,
		      size_t size)
{
	char header[24];
	struct iovec parts[] = { { header, size ? sprintf(header, "#%zu\n", size) : 0 },
				 { size ? (void *)data : header, size },
				 { text->data, text->size } };

	while (!server->broken && parts[2].iov_len) {
		ssize_t put = TEMP_FAILURE_RETRY(writev(server->opts.output_fd, parts, 3));

		if (put >= 0)
			skip_written(parts, ARRAY_SIZE(parts), put);
		else
			server->broken = errno != EAGAIN || !wait_for_room(server);
	}
	if (!server->broken)
		return 0;
	eventfd_write(server->gone_fd, 1);
	return -EPIPE;
}

int rpc_write_line(struct rpc_server *server, struct buffer *text, const void *data, size_t size)
{
	HOLD(&server->writing);

	buffer_add_text(text, "\n");
	return text->failed ? -ENOMEM : write_line(server, text, data, size);
}
