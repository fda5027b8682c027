/* SPDX-License-Identifier: MIT */
/* The requests about loaded policies. */
#ifndef SBX_AGENT_POLICIES_H
#define SBX_AGENT_POLICIES_H

#include "protocol/message.h"

int policies_serve_put(void *peer, struct message *request, struct sbx_error *err);
int policies_serve_get(void *peer, struct message *request, struct sbx_error *err);
int policies_serve_remove(void *peer, struct message *request, struct sbx_error *err);
int policies_serve_list(void *peer, struct message *request, struct sbx_error *err);

#endif
