/* SPDX-License-Identifier: MIT */
/* The programs that use the host's network for a sandbox: its proxy, and its HTTP requests. */
#ifndef SBX_POOL_SIDECAR_H
#define SBX_POOL_SIDECAR_H

#include "pool/instance.h"

/* Starts a proxy in place of any earlier one, and hands it to the worker. */
int sidecar_start_proxy(struct instance *instance, struct sbx_error *err);
/* Returns the client's socket to a new sbx-fetch, which the caller closes. */
int sidecar_start_fetch(struct instance *instance, struct sbx_error *err);
/* Each leaves the instance's list once it has ended. */
void sidecars_kill(struct instance *instance);
/* Forgets them, whether or not they still run. */
void sidecars_free(struct instance *instance);

#endif
