/* SPDX-License-Identifier: MIT */
/* The programs that use the host's network for a sandbox: its proxy, and its HTTP requests. */
#ifndef SBX_POOL_SIDECAR_H
#define SBX_POOL_SIDECAR_H

#include "pool/member.h"

/* Starts a proxy in place of any earlier one, and hands it to the worker. */
int sidecar_start_proxy(struct member *member, struct sbx_error *err);
/* Returns the client's socket to a new sbx-fetch, which the caller closes. */
int sidecar_start_fetch(struct member *member, struct sbx_error *err);
/* Each leaves the member's list once it has ended. */
void sidecars_kill(struct member *member);
/* Forgets them, whether or not they still run. */
void sidecars_free(struct member *member);

#endif
