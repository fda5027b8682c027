// SPDX-License-Identifier: MIT
#include "pool/worker/agent.h"

#include <sys/socket.h>

#include "pool/worker/events.h"
#include "protocol/worker_start.h"

static void on_message(void *owner, struct message *request)
{
	struct worker *worker = owner;

	channel_route(worker->control, worker->agent_routes, request);
}

static void on_closed(void *owner)
{
	struct worker *worker = owner;

	channel_free(take_ptr(&worker->control));
	worker->heard = false;
	worker->orphaned = true;
	if (!worker->adopt_listener || event_add(worker->adopt_listener, NULL))
		worker->keep = false;
	if (!worker->sessions)
		worker->unattended(worker);
}

static void on_drained(void *worker)
{
	events_flush(worker);
}

static const struct channel_handlers handlers = { on_message, on_closed, on_drained };

struct origin {
	struct ucred peer;
	uint64_t network;
};

static struct origin first_agent;

/* An accepted socket belongs to the network namespace of the socket that connected. */
static bool read_origin(int fd, struct origin *origin)
{
	return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &origin->peer,
			   &(socklen_t){ sizeof(origin->peer) }) &&
	       !getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &origin->network,
			   &(socklen_t){ sizeof(origin->network) });
}

/*
 * The adopt socket lies in the agent's state, which is hidden only from that agent's sandboxes. A
 * caller inside this sandbox would have a PID here, and one in another sandbox usually has its own
 * network namespace.
 */
static bool is_agent(int fd)
{
	struct origin origin;

	return read_origin(fd, &origin) && !origin.peer.pid &&
	       origin.peer.uid == first_agent.peer.uid && origin.network == first_agent.network;
}

/* Events wait for "adopt", since an agent also connects just to see whether the worker lives. */
static void on_agent_connect(int adopt_fd, short what, void *context)
{
	auto_close int fd = accept4(adopt_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct worker *worker = context;

	if (!is_agent(fd))
		return;
	worker->control = channel_new(worker->loop, fd, &handlers, worker);
	if (!worker->control)
		return;
	take_fd(&fd);
	event_del(worker->adopt_listener);
}

int agent_serve_adopt(void *owner, struct message *request, struct sbx_error *err)
{
	struct worker *worker = owner;

	worker->heard = true;
	events_flush(worker);
	return 0;
}

int agent_listen(struct worker *worker, const struct request_kind *routes, struct sbx_error *err)
{
	worker->agent_routes = routes;
	worker->heard = true;
	if (wire_accepts(WORKER_FD_ADOPT) && read_origin(WORKER_FD_CONTROL, &first_agent))
		worker->adopt_listener = event_new(worker->loop, WORKER_FD_ADOPT,
						   EV_READ | EV_PERSIST, on_agent_connect, worker);
	worker->control = channel_new(worker->loop, WORKER_FD_CONTROL, &handlers, worker);
	return worker->control ? 0 : error_memory(err);
}
