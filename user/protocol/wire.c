// SPDX-License-Identifier: MIT
#include "protocol/wire.h"

#include <endian.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/system.h"

#define READ_SIZE 4096
#define SMALL_BUFFER (4UL * READ_SIZE)
#define JSON_DEPTH_MAX 16
/* An "id" is repeated in replies, which must still fit a frame. */
#define ID_TEXT_MAX 256

#ifndef SCM_PIDFD
#define SCM_PIDFD 4
#endif

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(MESSAGE_FDS_MAX * sizeof(int))];
};

/* A small buffer is free, so that a user who has no room left can still be served. */
static bool charge(struct wire *wire, size_t size)
{
	size = size > SMALL_BUFFER ? size : 0;
	if (!wire->guard)
		return true;
	if (size > wire->charged + wire->guard->room)
		return false;
	wire->guard->room += wire->charged - size;
	wire->charged = size;
	return true;
}

void wire_done(struct wire *wire)
{
	if (wire->guard)
		wire->guard->may_read(wire->guard);
	charge(wire, 0);
	close_fd(&wire->fd);
	buffer_done(&wire->input);
	while (wire->fd_count)
		close_fd(&wire->fds[--wire->fd_count]);
}

static int socket_option(int fd, int option)
{
	socklen_t size = sizeof(int);
	int value;

	return getsockopt(fd, SOL_SOCKET, option, &value, &size) < 0 ? -1 : value;
}

bool wire_accepts(int fd)
{
	return socket_option(fd, SO_DOMAIN) == AF_UNIX && socket_option(fd, SO_TYPE) == SOCK_STREAM;
}

static size_t announced_size(const struct wire *wire)
{
	uint32_t size = 0;

	if (wire->input.size >= FRAME_HEADER)
		memcpy(&size, wire->input.data, FRAME_HEADER);
	return be32toh(size);
}

static int keep_descriptors(struct wire *wire, struct msghdr *header)
{
	int ret = header->msg_flags & MSG_CTRUNC ? -EMFILE : 0;

	for (struct cmsghdr *part = CMSG_FIRSTHDR(header); part; part = CMSG_NXTHDR(header, part)) {
		size_t count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);

		/* Whoever passed this socket may have set SO_PASSPIDFD on it. */
		if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_PIDFD && count)
			close_fd((int *)CMSG_DATA(part));
		if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t i = 0; i < count; i++) {
			int fd;

			memcpy(&fd, CMSG_DATA(part) + i * sizeof(fd), sizeof(fd));
			fd = wire->guard ? wire->guard->screen(wire->guard, fd) : fd;
			if (fd >= 0 && wire->fd_count < ARRAY_SIZE(wire->fds)) {
				wire->fds[wire->fd_count++] = fd;
			} else {
				close_fd(&fd);
				ret = -EMFILE;
			}
		}
	}
	return ret;
}

int wire_fill(struct wire *wire)
{
	/* Memory follows what has arrived, not what was announced. */
	size_t size = wire->input.size > READ_SIZE ? wire->input.size : READ_SIZE;
	struct iovec data = { buffer_reserve(&wire->input, size), size };
	union control control;
	struct msghdr header = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t got;

	if (!data.iov_base)
		return -ENOMEM;
	if (wire->guard && !wire->guard->may_read(wire->guard))
		return -EMFILE;
	if (!charge(wire, wire->input.capacity))
		return -ENOBUFS;
	got = TEMP_FAILURE_RETRY(recvmsg(wire->fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
	if (got <= 0)
		return got < 0 ? -errno : -ECONNRESET;
	buffer_resize(&wire->input, wire->input.size + got);
	return keep_descriptors(wire, &header);
}

int wire_take(struct wire *wire, struct message *message, struct sbx_error *err)
{
	size_t size = announced_size(wire);
	auto_json struct json_object *json = NULL;
	struct json_object *id;
	uint64_t fd_count;

	if (size > FRAME_MAX)
		return error_set(err, SBX_ERR_PROTOCOL,
				 "a frame of %zu bytes is over the limit of %u", size, FRAME_MAX);
	if (wire->input.size < FRAME_HEADER + size)
		return 0;
	if (json_parse(wire->input.data + FRAME_HEADER, size, JSON_DEPTH_MAX, &json, err) == -E2BIG)
		return -E2BIG;
	buffer_consume(&wire->input, FRAME_HEADER + size);
	if (!wire->input.size && wire->input.capacity > SMALL_BUFFER) {
		buffer_done(&wire->input);
		charge(wire, 0);
	}
	if (!field_text(json, "kind"))
		return error_set(err, SBX_ERR_PROTOCOL,
				 "a frame must hold a JSON object with a kind");
	if (json_object_object_get_ex(json, "id", &id) && strlen(json_text(id) ?: "") > ID_TEXT_MAX)
		return error_set(err, SBX_ERR_PROTOCOL, "an id may take %d bytes", ID_TEXT_MAX);
	fd_count = field_number(json, "fds");
	if (fd_count > wire->fd_count || fd_count > MESSAGE_FDS_MAX)
		return error_set(err, SBX_ERR_PROTOCOL,
				 "a frame lacks descriptors that it announces");

	*message = (struct message){ .kind = field_text(json, "kind"), .fd_count = fd_count };
	message->json = take_ptr(&json);
	memcpy(message->fds, wire->fds, fd_count * sizeof(int));
	wire->fd_count -= fd_count;
	memmove(wire->fds, wire->fds + fd_count, wire->fd_count * sizeof(int));
	return 1;
}

/* A task that sleeps in recvmsg() is also woken when the peer reads, and one in poll() is not. */
static int fill_until(struct wire *wire, uint64_t deadline_us)
{
	struct pollfd input = { .fd = wire->fd, .events = POLLIN };
	int ret;

	while ((ret = wire_fill(wire)) == -EAGAIN) {
		uint64_t now = clock_now_us();

		if (now >= deadline_us)
			return -ETIMEDOUT;
		poll(&input, 1,
		     deadline_us == UINT64_MAX ? -1 : (int)((deadline_us - now + 999) / 1000));
	}
	return ret;
}

static int transport_error(struct sbx_error *err, int ret)
{
	if (ret == -ETIMEDOUT)
		return error_set(err, SBX_ERR_TIMEOUT, "no answer came in time");
	if (ret == -ECONNRESET || ret == -EPIPE)
		return error_set(err, SBX_ERR_UNAVAILABLE, "the connection was closed");
	if (ret == -EMSGSIZE)
		return error_set(err, SBX_ERR_LIMIT, "a request may take %u bytes", FRAME_MAX);
	return error_system(err, ret, "the connection failed");
}

int wire_receive(struct wire *wire, int timeout_ms, struct message *message, struct sbx_error *err)
{
	uint64_t deadline_us = timeout_ms < 0 ? UINT64_MAX : clock_now_us() + timeout_ms * 1000ULL;
	int ret;

	while (!(ret = wire_take(wire, message, err))) {
		ret = fill_until(wire, deadline_us);
		if (ret)
			return transport_error(err, ret);
	}
	return ret < 0 ? ret : 0;
}

int wire_encode(struct buffer *frame, struct json_object *json, size_t fd_count)
{
	const char *text;
	uint32_t header;
	size_t size;

	if (fd_count)
		field_set_number(json, "fds", fd_count);
	text = json ? json_text(json) : NULL;
	if (!text)
		return -ENOMEM;
	size = strlen(text);
	if (size > FRAME_MAX)
		return -EMSGSIZE;
	header = htobe32(size);
	buffer_reserve(frame, FRAME_HEADER + size);
	buffer_add(frame, &header, FRAME_HEADER);
	buffer_add(frame, text, size);
	return frame->failed ? -ENOMEM : 0;
}

ssize_t wire_write(int fd, const void *data, size_t size, const int *fds, size_t fd_count,
		   int flags)
{
	struct iovec bytes = { (void *)data, size };
	struct msghdr header = { .msg_iov = &bytes, .msg_iovlen = 1 };
	union control control = { 0 };
	ssize_t sent;

	if (fd_count) {
		control.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(fd_count * sizeof(int)),
						   .cmsg_level = SOL_SOCKET,
						   .cmsg_type = SCM_RIGHTS };
		memcpy(control.space + CMSG_LEN(0), fds, fd_count * sizeof(int));
		header.msg_control = &control;
		header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	sent = TEMP_FAILURE_RETRY(sendmsg(fd, &header, flags | MSG_NOSIGNAL));
	return sent < 0 ? -errno : sent;
}

int wire_send(int fd, struct json_object *json, const int *fds, size_t fd_count,
	      struct sbx_error *err)
{
	auto_buffer struct buffer frame = { 0 };
	int ret = wire_encode(&frame, json, fd_count);

	json_object_put(json);
	for (size_t done = 0; !ret && done < frame.size;) {
		ssize_t sent = wire_write(fd, frame.data + done, frame.size - done, fds,
					  done ? 0 : fd_count, 0);

		if (sent < 0)
			ret = (int)sent;
		else
			done += sent;
	}
	return ret ? transport_error(err, ret) : 0;
}

void wire_refuse(int fd, const struct sbx_error *err)
{
	auto_json struct json_object *json = message_error(NULL, err);
	auto_buffer struct buffer frame = { 0 };

	if (!wire_encode(&frame, json, 0))
		wire_write(fd, frame.data, frame.size, NULL, 0, MSG_DONTWAIT);
}
