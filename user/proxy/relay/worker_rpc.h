/* SPDX-License-Identifier: MIT */
/* What the proxy tells and asks the worker. docs/network.md has the messages. */
#ifndef SBX_PROXY_RELAY_WORKER_RPC_H
#define SBX_PROXY_RELAY_WORKER_RPC_H

#include "protocol/channel.h"
#include "rules/reach.h"

struct worker_rpc;

struct rpcs {
	struct channel *channel;
	struct worker_rpc *reports, *sockets, *asks; /* sent, and not answered yet */
	struct worker_rpc *queue;		     /* for sockets, not sent yet */
	uint64_t last_id, lost;
	bool used;
};

#define WORKER_RPC_YES (-2)
/* Called from the loop, and ends the call. Takes FD, which is a socket, WORKER_RPC_YES or -1. */
typedef void worker_rpc_callback(void *owner, int fd);

/* Must come before anything of the sandbox's is served. */
void worker_rpc_mark_used(struct rpcs *rpcs);
/*
 * Reports what came from SOURCE_PORT. The worker finds the process by that socket, so the client
 * must be kept waiting until DONE. Returns NULL if the report could only be counted as lost.
 */
struct worker_rpc *worker_rpc_report(struct rpcs *rpcs, const char *target, struct ruling ruling,
				     const char *protocol, uint16_t source_port,
				     worker_rpc_callback *done, void *owner);
/* Has the user asked about a connection. Returns NULL if too many wait already. */
struct worker_rpc *worker_rpc_ask(struct rpcs *rpcs, const char *target, uint16_t source_port,
				  worker_rpc_callback *done, void *owner);
/* Asks for a TCP socket of the sandbox's namespace. Returns NULL without memory. */
struct worker_rpc *worker_rpc_socket(struct rpcs *rpcs, bool v6, worker_rpc_callback *done,
				     void *owner);
/* DONE will not be called. Takes NULL. */
void worker_rpc_cancel(struct rpcs *rpcs, struct worker_rpc *rpc);
/* Returns false if MESSAGE answers none of them. */
bool worker_rpc_take_answer(struct rpcs *rpcs, struct message *message);

#endif
