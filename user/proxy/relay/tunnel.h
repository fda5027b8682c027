/* SPDX-License-Identifier: MIT */
/* Relaying bytes of any protocol, once a TLS hello among the first has been judged. */
#ifndef SBX_PROXY_RELAY_TUNNEL_H
#define SBX_PROXY_RELAY_TUNNEL_H

#include "proxy/relay/connection.h"

/* The server is connected. */
void tunnel_start(struct connection *connection);
struct ruling tunnel_judge_server_name(const struct connection *connection,
				       const struct endpoint *named);

#endif
