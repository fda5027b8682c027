/* SPDX-License-Identifier: MIT */
/* The programs that run beside a sandbox: its proxy, HTTP requests, TLS and its VM's QEMU. */
#ifndef SBX_POOL_SIDECAR_H
#define SBX_POOL_SIDECAR_H

#include "pool/instance.h"

/* Starts a proxy in place of any earlier one, and hands it to the worker. */
int sidecar_start_proxy(struct instance *instance, struct sbx_error *err);
/* Returns the client's socket to a new sbx-fetch, which the caller closes. */
int sidecar_start_fetch(struct instance *instance, struct sbx_error *err);
/* Returns the socket to a new sbx-tls, which the caller closes. The worker is not used again. */
int sidecar_start_tls(struct instance *instance, struct sbx_error *err);
/* Returns the socket to a new sbx-vm, which the caller closes. */
int sidecar_start_vm(struct instance *instance, struct sbx_error *err);
/* Each sidecar leaves the instance's list once it has exited. */
void sidecars_kill(struct instance *instance);
/* Frees the list, whether or not the sidecars still run. */
void sidecars_free(struct instance *instance);

#endif
