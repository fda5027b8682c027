/* SPDX-License-Identifier: MIT */
/*
 * Forwarding one plain HTTP request. Both sides are told that the connection ends with it, and
 * what the client sends after its body goes nowhere, so no request travels unjudged.
 */
#ifndef SBX_PROXY_RELAY_FORWARD_H
#define SBX_PROXY_RELAY_FORWARD_H

#include "proxy/relay/connection.h"

/* The server is connected, and the client's input starts with the head. See http_write_request().
 */
void forward_start(struct connection *connection, const char *upstream_fields);

#endif
