/* SPDX-License-Identifier: MIT */
/* Sending the audit history to peers, only as fast as each one reads. */
#ifndef SBX_AGENT_TAIL_H
#define SBX_AGENT_TAIL_H

#include "agent/peer.h"

int tail_serve(void *peer, struct message *request, struct sbx_error *err);
void tail_wake(struct peer *peer);
void tail_wake_all(struct agent *agent);

#endif
