/* SPDX-License-Identifier: MIT */
/* Changes the rules of a caller's running sandboxes that were started from a loaded policy. */
#ifndef SBX_AGENT_RELOAD_H
#define SBX_AGENT_RELOAD_H

#include "protocol/message.h"

int reload_serve_targets(void *peer, struct message *request, struct sbx_error *err);
/* For root: the other users' sandboxes of root's policy. For anyone else the list is empty. */
int reload_serve_owners(void *peer, struct message *request, struct sbx_error *err);
int reload_serve(void *peer, struct message *request, struct sbx_error *err);

#endif
