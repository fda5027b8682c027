/* SPDX-License-Identifier: MIT */
/*
 * A tool at work. It has a thread of its own, so that the request's thread is free to report
 * progress, and to end the request with a question for the user. The work is then parked: it goes
 * on, and the client's retry with the answer picks it up.
 */
#ifndef SBX_MCP_WORK_H
#define SBX_MCP_WORK_H

#include "mcp/session.h"

struct works {
	struct session *session;
	pthread_mutex_t lock;
	struct work *parked; /* the oldest first */
};

/* Serves a tools/call, on the request's own thread. */
void works_serve(struct works *works, struct rpc_request *request);
/* Cancels what is parked. No request may be under way. */
void works_done(struct works *works);

#endif
