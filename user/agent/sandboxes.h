/* SPDX-License-Identifier: MIT */
/* A client's requests about sandboxes that exist. */
#ifndef SBX_AGENT_SANDBOXES_H
#define SBX_AGENT_SANDBOXES_H

#include "agent/peer.h"

int sandboxes_serve_release(void *peer, struct message *request, struct sbx_error *err);
int sandboxes_serve_keep(void *owner, struct message *request, struct sbx_error *err);
int sandboxes_serve_name(void *peer, struct message *request, struct sbx_error *err);
int sandboxes_serve_collect(void *peer, struct message *request, struct sbx_error *err);
int sandboxes_serve_survey(void *peer, struct message *request, struct sbx_error *err);
int sandboxes_serve_attach(void *peer, struct message *request, struct sbx_error *err);
int sandboxes_serve_sidecar(void *peer, struct message *request, struct sbx_error *err);
int sandboxes_serve_destroy(void *peer, struct message *request, struct sbx_error *err);
int sandboxes_serve_list(void *peer, struct message *request, struct sbx_error *err);

#endif
