// SPDX-License-Identifier: MIT
#include "pool/worker/drain.h"

#include <utlist.h>

#include "base/system.h"

/* Past this the descriptor is closed, and the writer gets EPIPE. */
#define DRAINS_MAX 256

struct drain {
	struct worker *worker;
	struct event *event;
	struct drain *prev, *next;
};

static void drain_free(struct drain *drain)
{
	int fd = event_get_fd(drain->event);

	DL_DELETE(drain->worker->drains, drain);
	event_free(drain->event);
	close(fd);
	free(drain);
}

static void on_readable(int fd, short what, void *drain)
{
	char dropped[16384];
	ssize_t size = read(fd, dropped, sizeof(dropped));

	if (!size || (size < 0 && errno != EAGAIN))
		drain_free(drain);
}

static void drain_add(struct worker *worker, int *fd)
{
	struct drain *drain;
	int count;

	DL_COUNT(worker->drains, drain, count);
	drain = count < DRAINS_MAX && !fd_set_nonblocking(*fd) ? calloc(1, sizeof(*drain)) : NULL;
	if (drain)
		drain->event =
			event_new(worker->loop, *fd, EV_READ | EV_PERSIST, on_readable, drain);
	if (!drain || !drain->event) {
		free(drain);
		return;
	}
	take_fd(fd);
	drain->worker = worker;
	DL_APPEND(worker->drains, drain);
	if (event_add(drain->event, NULL))
		drain_free(drain);
}

int drain_serve(void *owner, struct message *request, struct sbx_error *err)
{
	struct session *session = owner;

	for (size_t i = 0; i < request->fd_count; i++)
		drain_add(session->worker, &request->fds[i]);
	return 0;
}

void drains_clear(struct worker *worker)
{
	while (worker->drains)
		drain_free(worker->drains);
}
