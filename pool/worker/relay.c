// SPDX-License-Identifier: MIT
#include "pool/worker/relay.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "base/cleanup.h"

#define CHUNK 32768
#define PATIENCE_US 2000

enum {
	INNER,
	OUTER
};

/* What was read from one side, on its way to the other. */
struct flow {
	struct relay *relay;
	int from, to;
	struct event *readable, *writable;
	size_t size, sent;
	char data[CHUNK];
};

struct relay {
	void (*ended)(void *owner, struct relay *relay);
	void *owner;
	struct flow flows[2];
};

static void on_alarm(int number)
{
}

/*
 * Reading or closing drops the descriptors in a socket, and the last close of a TCP socket with
 * SO_LINGER waits for as long as its maker chose. A signal ends that wait.
 */
static void set_impatient(bool on)
{
	const struct timeval period = { 0, on ? PATIENCE_US : 0 };
	int saved = errno;

	if (on)
		sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
	/* Without a handler, PID 1 ignores this signal from the sandbox. */
	if (!on)
		sigaction(SIGALRM, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	errno = saved;
}

void relay_close_inner(int fd)
{
	set_impatient(true);
	close(fd);
	set_impatient(false);
}

static void on_writable(int fd, short what, void *context)
{
	struct flow *flow = context;
	ssize_t sent = send(flow->to, flow->data + flow->sent, flow->size - flow->sent,
			    MSG_DONTWAIT | MSG_NOSIGNAL);

	/* Drop the data. The other flow sees that side's EOF once it has carried the rest. */
	if (sent < 0 && errno != EAGAIN)
		sent = (ssize_t)(flow->size - flow->sent);
	flow->sent += sent < 0 ? 0 : sent;
	event_add(flow->sent < flow->size ? flow->writable : flow->readable, NULL);
}

static void on_readable(int fd, short what, void *context)
{
	struct flow *flow = context;
	bool inner = flow == &flow->relay->flows[INNER];
	ssize_t size;

	if (inner)
		set_impatient(true);
	size = recv(fd, flow->data, CHUNK, MSG_DONTWAIT);
	if (inner)
		set_impatient(false);
	if (size < 0 && errno == EAGAIN) {
		event_add(flow->readable, NULL);
	} else if (size <= 0) {
		flow->relay->ended(flow->relay->owner, flow->relay);
	} else {
		flow->size = size;
		flow->sent = 0;
		on_writable(flow->to, 0, flow);
	}
}

static void free_events(struct relay *relay)
{
	for (int side = INNER; side <= OUTER; side++) {
		if (relay->flows[side].readable)
			event_free(relay->flows[side].readable);
		if (relay->flows[side].writable)
			event_free(relay->flows[side].writable);
	}
}

void relay_free(struct relay *relay)
{
	if (!relay)
		return;
	free_events(relay);
	close(relay->flows[OUTER].from);
	relay_close_inner(relay->flows[INNER].from);
	free(relay);
}

static bool flow_start(struct relay *relay, struct flow *flow, struct event_base *loop, int from,
		       int to)
{
	flow->relay = relay;
	flow->from = from;
	flow->to = to;
	flow->readable = event_new(loop, from, EV_READ, on_readable, flow);
	flow->writable = event_new(loop, to, EV_WRITE, on_writable, flow);
	return flow->readable && flow->writable && !event_add(flow->readable, NULL);
}

struct relay *relay_new(struct event_base *loop, int *inner_fd, int *outer_fd,
			void (*ended)(void *owner, struct relay *relay), void *owner)
{
	auto_free struct relay *relay = calloc(1, sizeof(*relay));

	if (!relay)
		return NULL;
	if (!flow_start(relay, &relay->flows[INNER], loop, *inner_fd, *outer_fd) ||
	    !flow_start(relay, &relay->flows[OUTER], loop, *outer_fd, *inner_fd)) {
		free_events(relay);
		return NULL;
	}
	relay->ended = ended;
	relay->owner = owner;
	take_fd(inner_fd);
	take_fd(outer_fd);
	return take_ptr(&relay);
}
