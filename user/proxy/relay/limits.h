/* SPDX-License-Identifier: MIT */
/* What a sandbox can make the proxy hold, beyond the parsers' limits. docs/network.md lists all. */
#ifndef SBX_PROXY_RELAY_LIMITS_H
#define SBX_PROXY_RELAY_LIMITS_H

#define CONNECTIONS_MAX 4096
#define LISTEN_PORTS_MAX 1024
#define RULES_SIZE_MAX (16U << 20)
/* Of each kind of question that the worker has not answered yet. */
#define WORKER_RPCS_MAX 64
/* Connections that wait for the user's answer. */
#define WORKER_ASKS_MAX 256

/* For a whole request, TLS hello or DNS query. */
#define HANDSHAKE_TIMEOUT_MS 10000
/* For the look-up, the connection and the upstream proxy's answer together. */
#define CONNECT_TIMEOUT_MS 30000
/* A host that has an upstream proxy often has no working resolver. */
#define UPSTREAM_LOOKUP_TIMEOUT_MS 2000
/* How long one direction may be silent once the other has ended, or once it has failed. */
#define HALF_CLOSED_TIMEOUT_MS (3600 * 1000)
#define LINGER_TIMEOUT_MS 2000

#endif
