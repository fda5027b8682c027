/* SPDX-License-Identifier: MIT */
/* Opening and closing connections, and routing their requests. */
#ifndef SBX_AGENT_SERVER_H
#define SBX_AGENT_SERVER_H

#include "agent/peer.h"

/* These take FD only on success. */
int peer_accept(struct agent *agent, int fd, struct sbx_error *err);
int peer_adopt_first(struct agent *agent, int fd, struct sbx_error *err);
void peer_free(struct peer *peer);

#endif
