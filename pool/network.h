/* SPDX-License-Identifier: MIT */
#ifndef SBX_POOL_NETWORK_H
#define SBX_POOL_NETWORK_H

#include "protocol/spec.h"

/* The sockets on which the proxy serves a sandbox. The caller closes both. */
struct gateway {
	int listener_fd;
	int resolver_fd;
};

/*
 * Sets up a new network namespace, in which the caller has CAP_NET_ADMIN. GATEWAY stays as it is
 * unless the spec has a proxy.
 */
int network_build(const struct spec *spec, struct gateway *gateway, struct sbx_error *err);

/* The slow part of that, which may be done ahead of time. */
int network_start_loopback(void);

#endif
