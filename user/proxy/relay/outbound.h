/* SPDX-License-Identifier: MIT */
/* Judging a connection's target, and reaching it. */
#ifndef SBX_PROXY_RELAY_OUTBOUND_H
#define SBX_PROXY_RELAY_OUTBOUND_H

#include "proxy/relay/connection.h"

/* The target and the dialect are set, and nothing is being read from the client. */
void outbound_start(struct connection *connection);
/* Ends the connection unless the present rules allow it. */
void outbound_judge_again(struct connection *connection);

#endif
