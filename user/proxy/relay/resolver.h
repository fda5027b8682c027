/* SPDX-License-Identifier: MIT */
/* The sandbox's DNS server. It answers from the rules alone, so no query ever leaves. */
#ifndef SBX_PROXY_RELAY_RESOLVER_H
#define SBX_PROXY_RELAY_RESOLVER_H

#include "proxy/relay/connection.h"

/* Starts to serve the UDP socket. */
int resolver_open(struct proxy *proxy, struct sbx_error *err);
void resolver_serve_stream(struct connection *connection);

#endif
