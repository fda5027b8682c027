/* SPDX-License-Identifier: MIT */
/* Sending the audit log to peers, only as fast as each one reads. */
#ifndef SBX_AGENT_TAIL_H
#define SBX_AGENT_TAIL_H

#include "agent/peer.h"

#define TAIL_SHAPE "last:n follow:b bulk:b all:b since_us:n sandbox:s policy:s"

int tail_serve(void *peer, struct message *request, struct sbx_error *err);
/* For when PEER has read what was sent. */
void tail_wake(struct peer *peer);

#endif
