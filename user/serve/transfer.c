// SPDX-License-Identifier: MIT
/* libsbx moves content to or from a descriptor, and blocks. So it gets a thread and a socket. */
#include "serve/transfer.h"

#include <sys/socket.h>

#include "serve/stream.h"

#define CHUNK (256U << 10)

struct transfer {
	const struct call *call;
	bool is_write;
	int fd; /* libsbx's end */
	bool cut;
	int ret;
	struct sbx_error err;
};

static void *use_library(void *context)
{
	struct transfer *transfer = context;
	const struct call *call = transfer->call;
	const char *path = param_text(call, "path");

	if (transfer->is_write)
		transfer->ret = sbx_file_write_from(
			call->sandbox, path, transfer->fd,
			param_bit(call, "recursive", SBX_FILE_RECURSIVE), &transfer->err);
	else
		transfer->ret =
			sbx_file_read_to(call->sandbox, path, param_number(call, "max_bytes"),
					 transfer->fd, &transfer->cut, &transfer->err);
	shutdown(transfer->fd, SHUT_RDWR);
	return NULL;
}

static int pump_out(struct call *call, int fd)
{
	auto_free char *chunk = malloc(CHUNK);
	struct pollfd fds[3] = { { fd, POLLIN } };
	int ret = chunk ? 0 : error_memory(&call->err);

	while (!ret && !(ret = stream_poll(call, fds, 1, -1))) {
		ssize_t got = recv(fd, chunk, CHUNK, MSG_DONTWAIT);

		if (!got)
			break;
		if (got > 0)
			ret = stream_send(call, "data", chunk, got);
		else if (errno != EAGAIN)
			ret = error_system(&call->err, errno, "cannot get the content");
	}
	return ret;
}

/* Returns 0 also if libsbx stops reading, since it then has an error to tell. */
static int pump_in(struct call *call, int fd)
{
	auto_buffer struct buffer piece = { 0 };
	bool ended = false;
	size_t sent = 0;
	int ret = 0;

	while (!ret && (sent < piece.size || !ended)) {
		struct pollfd fds[3] = { { fd, POLLOUT } };
		ssize_t put;

		if (sent == piece.size) {
			sent = 0;
			ret = stream_take_input(call, &piece, &ended);
		}
		fds[0].events = piece.size || ended ? POLLOUT : 0;
		ret = ret ?: stream_poll(call, fds, 1, -1);
		if (ret || fds[0].revents & (POLLHUP | POLLERR))
			return ret;
		put = send(fd, (piece.data ?: "") + sent, piece.size - sent,
			   MSG_DONTWAIT | MSG_NOSIGNAL);
		sent += put < 0 ? 0 : put;
	}
	shutdown(fd, SHUT_WR);
	return ret;
}

static int transfer_run(struct call *call, struct transfer *transfer)
{
	auto_cleanup(close_pair) int pair[2] = { -1, -1 };
	pthread_t thread;
	int ret;

	/*
	 * The byte is never read. So closing our end makes libsbx's read fail, where an end of file
	 * would have it commit what it has got so far.
	 */
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0 ||
	    (transfer->is_write && write(pair[1], "", 1) != 1))
		return error_system(&call->err, errno, "cannot open a socket for the content");
	transfer->fd = pair[1];
	ret = pthread_create(&thread, NULL, use_library, transfer);
	if (ret)
		return error_system(&call->err, ret, "cannot start a thread for the content");
	ret = transfer->is_write ? pump_in(call, pair[0]) : pump_out(call, pair[0]);
	if (ret)
		close_fd(&pair[0]);
	pthread_join(thread, NULL);
	if (!ret && transfer->ret)
		call->err = transfer->err;
	return ret ?: transfer->ret;
}

int transfer_read(struct call *call)
{
	struct transfer transfer = { call };
	int ret = transfer_run(call, &transfer);

	call->result = json_object_new_object();
	field_set_flag(call->result, "cut", transfer.cut);
	return ret;
}

int transfer_write(struct call *call)
{
	return transfer_run(call, &(struct transfer){ call, .is_write = true });
}
