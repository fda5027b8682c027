/* SPDX-License-Identifier: MIT */
/* One connection between a sandbox and a server, which is decrypted on its way. */
#ifndef SBX_PROXY_TLS_SESSION_H
#define SBX_PROXY_TLS_SESSION_H

#include "proxy/tls/tls.h"

bool sessions_init(struct tls *tls);
/* Serves the proxy's "session". A failure closes its sockets, which ends the connection. */
void session_start(struct tls *tls, struct message *message);
/* The worker has the refusal with this ID, so its client may hear of it. */
void session_reported(struct tls *tls, uint64_t id);

#endif
