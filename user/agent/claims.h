/* SPDX-License-Identifier: MIT */
/* Requests to the pool. Each takes the asking peer. */
#ifndef SBX_AGENT_CLAIMS_H
#define SBX_AGENT_CLAIMS_H

#include "protocol/message.h"

int claims_serve_acquire(void *peer, struct message *request, struct sbx_error *err);
int claims_serve_warm(void *peer, struct message *request, struct sbx_error *err);
int claims_serve_status(void *peer, struct message *request, struct sbx_error *err);
int claims_serve_drain(void *peer, struct message *request, struct sbx_error *err);

#endif
