/* SPDX-License-Identifier: MIT */
/*
 * What differs between the versions of MCP. From 2026-07-28 on, each request names its version and
 * the client's capabilities, and needs nothing before it. Earlier versions begin with `initialize`.
 */
#ifndef SBX_MCP_REVISION_H
#define SBX_MCP_REVISION_H

#include "rpc/rpc.h"

/* Refuses a request that names a version that the server does not speak, and returns false. */
bool revision_check(struct rpc_request *request);
/* The version to speak after this `initialize`. */
const char *revision_choose(const struct rpc_request *request);
void revision_set_supported(struct json_object *object, const char *key);

/* Whether the client shows forms: as its `initialize` says, and as a request without one says. */
bool revision_handshake_has_forms(const struct rpc_request *request);
bool revision_request_has_forms(const struct rpc_request *request);

/* A field of the request's `_meta`, or NULL. */
struct json_object *revision_meta(const struct rpc_request *request, const char *key);
struct json_object *revision_server_info(void);
/* Adds what the request's version wants in each result, and sends it. Takes RESULT. */
void revision_reply(struct rpc_request *request, struct json_object *result);

#endif
