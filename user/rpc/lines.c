// SPDX-License-Identifier: MIT
/* Reading and writing whole lines. */
#include <poll.h>
#include <string.h>

#include "rpc/state.h"

#define READ_SIZE 65536

static void end_line(struct rpc_server *server, rpc_line_fn *take)
{
	if (server->overlong || server->line.failed)
		take(server, NULL, 0);
	else if (server->line.size && strspn(server->line.data, " \t\r") < server->line.size)
		take(server, server->line.data, server->line.size);
	buffer_done(&server->line);
	server->overlong = false;
}

bool rpc_read_lines(struct rpc_server *server, rpc_line_fn *take)
{
	char chunk[READ_SIZE];
	ssize_t got = read(server->opts.input_fd, chunk, sizeof(chunk));

	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return true;
	if (got <= 0) {
		end_line(server, take);
		return false;
	}
	for (const char *at = chunk, *end; at < chunk + got; at = end + 1) {
		end = memchr(at, '\n', chunk + got - at) ?: chunk + got;
		server->overlong |= server->line.size + (end - at) > RPC_LINE_MAX;
		if (!server->overlong)
			buffer_add(&server->line, at, end - at);
		if (end == chunk + got)
			break;
		end_line(server, take);
	}
	return true;
}

/* A client that has stopped reading must not keep the server from stopping. */
static bool wait_for_room(const struct rpc_server *server)
{
	struct pollfd fds[] = { { server->opts.output_fd, POLLOUT },
				{ server->opts.stop_fd, POLLIN } };

	return TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), -1)) > 0 && !fds[1].revents;
}

int rpc_write_line(struct rpc_server *server, struct buffer *text)
{
	HOLD(&server->writing);

	buffer_add_text(text, "\n");
	if (text->failed)
		return -ENOMEM;
	for (size_t done = 0; !server->broken && done < text->size;) {
		ssize_t put = TEMP_FAILURE_RETRY(
			write(server->opts.output_fd, text->data + done, text->size - done));

		if (put >= 0)
			done += put;
		else
			server->broken = errno != EAGAIN || !wait_for_room(server);
	}
	return server->broken ? -EPIPE : 0;
}
