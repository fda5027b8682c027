/* SPDX-License-Identifier: MIT */
/* One direction of a connection. It reads no more until what it read has been written. */
#ifndef SBX_PROXY_RELAY_FLOW_H
#define SBX_PROXY_RELAY_FLOW_H

#include <event2/event.h>
#include <event2/event_struct.h>

#include "base/buffer.h"

/* Pipes count against a limit for each user, so flows copy once this many are in use. */
#define RELAY_PIPES_MAX 8

/* What all flows share, so that an idle one holds neither a buffer nor a pipe. Starts zeroed. */
struct relays {
	int spare[2][2];
	size_t spare_count, pipe_count;
	char scratch[64 * 1024];
};

struct connection;
struct flow;

/* Moves what may pass from the flow's input to its output. It may call any function here. */
typedef void flow_filter(struct connection *owner);
/* ERROR is 0, -EPIPE if writing failed, -EPROTO if the filter's input ended early, or reading's. */
typedef void flow_ending(struct connection *owner, struct flow *flow, int error);

struct flow {
	struct buffer input, output;
	flow_filter *filter; /* NULL if all passes unseen */
	int from, to;	     /* not owned */
	bool ended;
	uint64_t *total; /* counts what is written; may be NULL */
	bool moved;	 /* set whenever something is read or written */

	struct connection *owner;
	flow_ending *end;
	struct relays *relays;
	struct event event;
	int pipe[2];
	size_t piped;
	bool held, unfiltered;
};

void flow_init(struct flow *flow, struct event_base *loop, struct relays *relays, flow_ending *end,
	       struct connection *owner);
/* Starts or resumes from the loop, with the input that is left. TO is -1 if nothing is output. */
void flow_run(struct flow *flow, int from, int to, flow_filter *filter);
/* For a filter: stops reading and filtering until flow_run(). The output still goes out. */
void flow_hold(struct flow *flow);
/* For a filter: moves the first SIZE bytes of the input to the output. */
void flow_pass(struct flow *flow, size_t size);
/* Stops, and drops all that it holds. Its sockets may then be closed, and the flow freed. */
void flow_halt(struct flow *flow);

#endif
