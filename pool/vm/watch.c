// SPDX-License-Identifier: MIT
#include "pool/vm/watch.h"

struct handler {
	void (*ready)(void *owner, short events);
	void *owner;
};

void watches_add(struct watches *watches, int fd, short events,
		 void (*ready)(void *owner, short events), void *owner)
{
	if (fd < 0 || !events)
		return;
	buffer_add(&watches->fds, &(struct pollfd){ fd, events }, sizeof(struct pollfd));
	buffer_add(&watches->handlers, &(struct handler){ ready, owner }, sizeof(struct handler));
}

int watches_run(struct watches *watches, int timeout_ms)
{
	const struct handler *handlers = (const struct handler *)watches->handlers.data;
	struct pollfd *fds = (struct pollfd *)watches->fds.data;
	size_t count = watches->fds.size / sizeof(*fds);

	if (watches->fds.failed || watches->handlers.failed)
		return -ENOMEM;
	if (poll(fds, count, timeout_ms) < 0 && errno != EINTR)
		return -errno;
	for (size_t i = 0; i < count; i++)
		if (fds[i].revents)
			handlers[i].ready(handlers[i].owner, fds[i].revents);
	watches->fds.size = watches->handlers.size = 0;
	return 0;
}

void watches_done(struct watches *watches)
{
	buffer_done(&watches->fds);
	buffer_done(&watches->handlers);
}
