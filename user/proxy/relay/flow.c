// SPDX-License-Identifier: MIT
#include "proxy/relay/flow.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#define PIPE_SIZE (256 * 1024)

/* What a step leads to, unless it is -errno. */
enum {
	GO_ON,
	BLOCKED,
	AT_END
};

static bool take_pipe(struct flow *flow)
{
	struct relays *relays = flow->relays;

	if (relays->spare_count) {
		memcpy(flow->pipe, relays->spare[--relays->spare_count], sizeof(flow->pipe));
		return true;
	}
	if (relays->pipe_count == RELAY_PIPES_MAX || pipe2(flow->pipe, O_CLOEXEC | O_NONBLOCK))
		return false;
	/* A smaller one is only slower. */
	fcntl(flow->pipe[0], F_SETPIPE_SZ, PIPE_SIZE);
	relays->pipe_count++;
	return true;
}

static void return_pipe(struct flow *flow)
{
	struct relays *relays = flow->relays;

	if (flow->pipe[0] < 0)
		return;
	if (flow->piped || relays->spare_count == ARRAY_SIZE(relays->spare)) {
		close_pair(&flow->pipe);
		relays->pipe_count--;
	} else {
		memcpy(relays->spare[relays->spare_count++], flow->pipe, sizeof(flow->pipe));
		flow->pipe[0] = flow->pipe[1] = -1;
	}
	flow->piped = 0;
}

static int write_failure(void)
{
	return errno == EAGAIN ? BLOCKED : -EPIPE;
}

static int read_failure(ssize_t got)
{
	if (!got)
		return AT_END;
	return errno == EAGAIN ? GO_ON : -errno;
}

static void note_written(struct flow *flow, size_t size)
{
	flow->moved = true;
	if (flow->total)
		*flow->total += size;
}

static int flush(struct flow *flow)
{
	struct buffer *output = &flow->output;
	ssize_t sent;

	if (output->failed || flow->input.failed)
		return -ENOMEM;
	while (output->size) {
		sent = send(flow->to, output->data, output->size, 0);
		if (sent < 0)
			return write_failure();
		buffer_consume(output, sent);
		note_written(flow, sent);
	}
	buffer_done(output);
	while (flow->piped) {
		sent = splice(flow->pipe[0], NULL, flow->to, NULL, flow->piped, SPLICE_F_NONBLOCK);
		if (sent < 0)
			return write_failure();
		flow->piped -= sent;
		note_written(flow, sent);
	}
	return_pipe(flow);
	return GO_ON;
}

/* What the receiver has no room for stays in the sender's socket. */
static int move_by_copy(struct flow *flow)
{
	char *scratch = flow->relays->scratch;
	const ssize_t got = recv(flow->from, scratch, sizeof(flow->relays->scratch), MSG_PEEK);
	ssize_t sent;

	if (got <= 0)
		return read_failure(got);
	sent = send(flow->to, scratch, got, 0);
	if (sent < 0)
		return write_failure();
	note_written(flow, sent);
	if (recv(flow->from, scratch, sent, MSG_TRUNC) != sent)
		return -EIO;
	return sent < got ? BLOCKED : GO_ON;
}

static int move_unseen(struct flow *flow)
{
	ssize_t got;

	if (!take_pipe(flow))
		return move_by_copy(flow);
	got = splice(flow->from, NULL, flow->pipe[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
	if (got > 0) {
		flow->piped = got;
		return flush(flow);
	}
	return_pipe(flow);
	/* splice() never gets past urgent data, and can take it for the end. */
	return !got || errno == EAGAIN ? move_by_copy(flow) : -errno;
}

static int filter_input(struct flow *flow)
{
	while (flow->unfiltered && !flow->held && flow->input.size) {
		flow->unfiltered = false;
		if (flow->filter)
			flow->filter(flow->owner);
		else
			flow_pass(flow, flow->input.size);
	}
	if (!flow->input.size && !flow->input.failed)
		buffer_done(&flow->input);
	return flush(flow);
}

static int move_filtered(struct flow *flow)
{
	char *scratch = flow->relays->scratch;
	const ssize_t got = recv(flow->from, scratch, sizeof(flow->relays->scratch), 0);

	if (got <= 0)
		return !got && flow->input.size ? -EPROTO : read_failure(got);
	buffer_add(&flow->input, scratch, got);
	flow->unfiltered = flow->moved = true;
	return filter_input(flow);
}

static void on_ready(int fd, short what, void *context);

/* WHAT is EV_READ, EV_WRITE or 0. */
static int watch(struct flow *flow, short what)
{
	struct event *event = &flow->event;
	const int fd = what == EV_READ ? flow->from : flow->to;

	if (what && event_pending(event, what, NULL) && event_get_fd(event) == fd)
		return 0;
	event_del(event);
	event_assign(event, event_get_base(event), what ? fd : -1, what ? what | EV_PERSIST : 0,
		     on_ready, flow);
	return what && event_add(event, NULL) ? -ENOMEM : 0;
}

static void on_ready(int fd, short what, void *context)
{
	struct flow *flow = context;
	int ret = filter_input(flow);

	if (ret == GO_ON && !flow->held)
		ret = flow->filter ? move_filtered(flow) : move_unseen(flow);
	if (ret == GO_ON || ret == BLOCKED)
		ret = watch(flow, ret == BLOCKED ? EV_WRITE : flow->held ? 0 : EV_READ);
	if (!ret)
		return;
	flow_halt(flow);
	flow->ended = true;
	flow->end(flow->owner, flow, ret == AT_END ? 0 : ret);
}

void flow_init(struct flow *flow, struct event_base *loop, struct relays *relays, flow_ending *end,
	       struct connection *owner)
{
	*flow = (struct flow){ .from = -1, .to = -1, .pipe = { -1, -1 }, .held = true };
	flow->owner = owner;
	flow->end = end;
	flow->relays = relays;
	event_assign(&flow->event, loop, -1, 0, on_ready, flow);
}

void flow_run(struct flow *flow, int from, int to, flow_filter *filter)
{
	flow->from = from;
	flow->to = to;
	flow->filter = filter;
	flow->held = flow->ended = false;
	flow->unfiltered = true;
	/* As a timeout, which watch() cannot mistake for an event that it added. */
	event_active(&flow->event, EV_TIMEOUT, 0);
}

void flow_hold(struct flow *flow)
{
	flow->held = true;
}

void flow_pass(struct flow *flow, size_t size)
{
	buffer_add(&flow->output, flow->input.data, size);
	buffer_consume(&flow->input, size);
}

void flow_halt(struct flow *flow)
{
	flow->held = true;
	watch(flow, 0);
	buffer_done(&flow->input);
	buffer_done(&flow->output);
	return_pipe(flow);
}
