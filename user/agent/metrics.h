/* SPDX-License-Identifier: MIT */
/* The agent's counts, in Prometheus's text format. */
#ifndef SBX_AGENT_METRICS_H
#define SBX_AGENT_METRICS_H

#include "agent/peer.h"

int metrics_serve(void *peer, struct message *request, struct sbx_error *err);

#endif
