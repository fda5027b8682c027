/* SPDX-License-Identifier: MIT */
/* One connection to the control socket. */
#ifndef SBX_AGENT_PEER_H
#define SBX_AGENT_PEER_H

#include "agent/agent.h"

struct peer {
	struct agent *agent;
	struct identity identity;
	struct channel *channel;
	struct wire_guard *guard;
	bool first; /* of a private agent, which ends with it */
	/* At most one request waits: for a worker, a sandbox's end or audit records. */
	struct json_object *waiting;
	struct acquire_request acquire;
	struct lease *awaited;
	struct reader reader;
	struct lease *leases; /* that end with the connection */
	struct peer *prev, *next;
};

/* Keeps REQUEST to be answered later, unless another one waits already. */
int peer_defer(struct peer *peer, struct message *request, struct sbx_error *err);
/* Answers the request that waits. Takes REPLY, but not FD, which may be -1. */
void peer_finish(struct peer *peer, struct json_object *reply, int fd);

#endif
