// SPDX-License-Identifier: MIT
#include "pool/vm/host/errand.h"

#include <string.h>
#include <sys/socket.h>

#include "pool/vm/host/dial.h"
#include "pool/vm/host/files.h"

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(PACKET_FDS_MAX * sizeof(int))];
};

int packet_send(int fd, struct vm_frame frame, const void *payload, const int *fds, size_t fd_count)
{
	struct iovec parts[] = { { &frame, sizeof(frame) }, { (void *)payload, frame.size } };
	union control control = { { CMSG_LEN(fd_count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr header = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };

	if (fd_count) {
		memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof(int));
		header.msg_control = &control;
		header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	return TEMP_FAILURE_RETRY(sendmsg(fd, &header, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int packet_receive(int fd, struct packet *packet)
{
	struct iovec parts[] = { { &packet->frame, sizeof(packet->frame) },
				 { packet->bytes, sizeof(packet->bytes) } };
	union control control;
	struct msghdr header = { .msg_iov = parts,
				 .msg_iovlen = ARRAY_SIZE(parts),
				 .msg_control = &control,
				 .msg_controllen = sizeof(control) };
	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(fd, &header, MSG_CMSG_CLOEXEC));

	/* A peer that left without reading all causes this once, ahead of what it had sent. */
	if (size < 0 && errno == ECONNRESET)
		size = recvmsg(fd, &header, MSG_CMSG_CLOEXEC);
	packet->fd_count = 0;
	if (size <= 0)
		return size ? -errno : -ECONNRESET;
	if (CMSG_FIRSTHDR(&header)) {
		packet->fd_count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(packet->fds, CMSG_DATA(&control.header), packet->fd_count * sizeof(int));
	}
	if ((size_t)size != sizeof(packet->frame) + packet->frame.size)
		return -EPROTO;
	return header.msg_flags & MSG_CTRUNC ? -EMFILE : 0;
}

void packet_done(struct packet *packet)
{
	while (packet->fd_count)
		close_fd(&packet->fds[--packet->fd_count]);
}

struct vm_reply errand_run(const struct vm_frame *frame, const void *payload, int root_fd,
			   const char *tools, int *fd)
{
	const struct vm_dial *dial = payload;
	struct vm_reply reply = { -EPROTO };
	auto_buffer struct buffer unused = { 0 };
	struct file_call call;
	bool opens = true;

	if (frame->kind == VM_CONNECT) {
		reply.result = dial->to_tools ? dial_tools(tools) : dial_connect(dial);
	} else if (frame->kind == VM_QUERY) {
		reply.result = dial_query(dial, dial + 1, frame->size - sizeof(*dial));
	} else if (!file_call_parse(payload, frame->size, &call)) {
		reply = file_call_make(&call, root_fd, -1, &unused);
		opens = call.head->op == VM_OPEN;
	}
	*fd = opens && reply.result >= 0 ? reply.result : -1;
	return reply;
}
