// SPDX-License-Identifier: MIT
#include "proxy/relay/dial.h"

#include "base/cleanup.h"
#include "base/system.h"
#include "proxy/address.h"

/* The head start of each address over the next (RFC 8305). */
#define ATTEMPT_DELAY_MS 250

struct dial {
	struct addresses addresses;
	uint16_t port;
	int first_fd;
	struct attempt {
		struct dial *dial;
		struct event *event; /* while it is under way */
		int fd;
	} attempts[LOOKUP_ADDRESSES_MAX];
	size_t started, running;
	int error;
	struct event *timer;
	dial_callback *done;
	void *owner;
};

static void attempt_end(struct attempt *attempt)
{
	if (attempt->event)
		event_free(take_ptr(&attempt->event));
	close_fd(&attempt->fd);
}

void dial_cancel(struct dial *dial)
{
	if (!dial)
		return;
	for (size_t i = 0; i < dial->started; i++)
		attempt_end(&dial->attempts[i]);
	close_fd(&dial->first_fd);
	event_free(dial->timer);
	free(dial);
}

static void finish(struct dial *dial, int fd, struct in6_addr peer)
{
	dial_callback *done = dial->done;
	void *owner = dial->owner;

	dial_cancel(dial);
	done(owner, fd, &peer);
}

/* A refusal says more than that the host lacks a route for the other family. */
static void attempt_fail(struct attempt *attempt, int error)
{
	struct dial *dial = attempt->dial;

	if (dial->error != -ECONNREFUSED)
		dial->error = error;
	attempt_end(attempt);
	dial->running--;
	event_active(dial->timer, EV_TIMEOUT, 0);
}

static void on_outcome(int fd, short what, void *context)
{
	struct attempt *attempt = context;
	struct dial *dial = attempt->dial;
	socklen_t size = sizeof(int);
	int error;

	if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size))
		error = errno;
	/* Those two come after a connection was made, perhaps with an answer to read. */
	if (error && error != ECONNRESET && error != EPIPE)
		attempt_fail(attempt, -error);
	else
		finish(dial, take_fd(&attempt->fd), dial->addresses.list[attempt - dial->attempts]);
}

static int attempt_start(struct attempt *attempt, const struct in6_addr *address, uint16_t port)
{
	union socket_address peer;
	const socklen_t size = address_to_socket(address, port, &peer);

	if (attempt->fd < 0)
		attempt->fd =
			socket(peer.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (attempt->fd < 0 || (connect(attempt->fd, &peer.any, size) && errno != EINPROGRESS))
		return -errno;
	attempt->event = event_new(event_get_base(attempt->dial->timer), attempt->fd, EV_WRITE,
				   on_outcome, attempt);
	return !attempt->event || event_add(attempt->event, NULL) ? -ENOMEM : 0;
}

static void on_next_due(int fd, short what, void *context)
{
	const struct timeval delay = clock_interval(ATTEMPT_DELAY_MS);
	struct dial *dial = context;
	struct attempt *attempt = dial->attempts + dial->started;
	int ret;

	if (dial->started == dial->addresses.count) {
		if (!dial->running)
			finish(dial, dial->error, in6addr_any);
		return;
	}
	*attempt = (struct attempt){ dial, NULL, take_fd(&dial->first_fd) };
	dial->running++;
	ret = attempt_start(attempt, &dial->addresses.list[dial->started++], dial->port);
	if (ret)
		attempt_fail(attempt, ret);
	else
		evtimer_add(dial->timer, &delay);
}

struct dial *dial_start(struct event_base *loop, const struct addresses *addresses, uint16_t port,
			int first_fd, dial_callback *done, void *owner)
{
	struct dial *dial = malloc(sizeof(*dial));
	struct event *timer = dial ? evtimer_new(loop, on_next_due, dial) : NULL;

	if (!timer) {
		close_fd(&first_fd);
		free(dial);
		return NULL;
	}
	*dial = (struct dial){ *addresses,     port,	     first_fd,	    .error = -EHOSTUNREACH,
			       .timer = timer, .done = done, .owner = owner };
	event_active(timer, EV_TIMEOUT, 0);
	return dial;
}
