/* SPDX-License-Identifier: MIT */
/* Requests to the pool. Each takes the asking peer. */
#ifndef SBX_AGENT_ACQUIRE_H
#define SBX_AGENT_ACQUIRE_H

#include "protocol/message.h"

int acquire_serve(void *peer, struct message *request, struct sbx_error *err);
int acquire_serve_warm(void *peer, struct message *request, struct sbx_error *err);
int acquire_serve_status(void *peer, struct message *request, struct sbx_error *err);
int acquire_serve_drain(void *peer, struct message *request, struct sbx_error *err);

#endif
