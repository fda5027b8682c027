// SPDX-License-Identifier: MIT
#include "pool/process/netlink.h"

#include <string.h>

static void finish_request(struct batch *batch)
{
	if (batch->last)
		buffer_add(&batch->bytes, batch->last, batch->last->nlmsg_len);
	batch->last = NULL;
}

struct nlmsghdr *batch_add(struct batch *batch, uint16_t type, uint16_t flags, const void *head,
			   size_t size)
{
	finish_request(batch);
	memset(&batch->request, 0, sizeof(batch->request));
	batch->last = mnl_nlmsg_put_header(&batch->request);
	batch->last->nlmsg_type = type;
	batch->last->nlmsg_flags = NLM_F_REQUEST | flags;
	memcpy(mnl_nlmsg_put_extra_header(batch->last, size), head, size);
	return batch->last;
}

int batch_send(struct batch *batch, int protocol)
{
	auto_close int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
	struct {
		struct nlmsghdr header;
		struct nlmsgerr error;
	} reply;
	int ret = 0;

	finish_request(batch);
	if (batch->bytes.failed)
		ret = -ENOMEM;
	else if (fd < 0 || send(fd, batch->bytes.data, batch->bytes.size, 0) < 0)
		ret = -errno;
	/* The kernel serves requests within send(), and answers only those that fail. */
	else if (recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) == sizeof(reply))
		ret = reply.header.nlmsg_type == NLMSG_ERROR ? reply.error.error : -EPROTO;
	else
		ret = errno == EAGAIN ? 0 : -errno;
	buffer_done(&batch->bytes);
	return ret;
}
