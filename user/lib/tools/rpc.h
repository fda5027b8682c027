/* SPDX-License-Identifier: MIT */
/*
 * One run of an MCP server: its process, its handshake, and JSON-RPC over its pipes. A thread moves
 * the bytes, so any number of others can each wait for a reply, and give up.
 */
#ifndef SBX_LIB_TOOLS_RPC_H
#define SBX_LIB_TOOLS_RPC_H

#include "protocol/message.h"

struct rpc;

/* SETTINGS are those of child.h. */
int rpc_start(struct json_object *settings, struct rpc **out, struct sbx_error *err);
struct rpc *rpc_get(struct rpc *rpc);
/* The last user waits for the process to end. Takes NULL. */
void rpc_put(struct rpc *rpc);
DEFINE_CLEANUP(struct rpc *, rpc_put)
#define auto_rpc auto_cleanup(rpc_put_ptr)
/* Begins to end the process. */
void rpc_stop(struct rpc *rpc);
bool rpc_has_ended(struct rpc *rpc);

/* Takes PARAMS, an object. Gives up once CANCEL_FD, which may be -1, is readable. */
int rpc_call(struct rpc *rpc, const char *method, struct json_object *params, int cancel_fd,
	     struct json_object **result, struct sbx_error *err);

#endif
