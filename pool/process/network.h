/* SPDX-License-Identifier: MIT */
/* Sets up a sandbox's private network namespace. */
#ifndef SBX_POOL_PROCESS_NETWORK_H
#define SBX_POOL_PROCESS_NETWORK_H

#include "protocol/spec.h"

/* The sockets on which the proxy serves a sandbox. The caller closes both. */
struct gateway {
	int listeners_fd;
	int resolver_fd;
};

/* Both set up a new network namespace, in which the caller has CAP_NET_ADMIN. */
int network_start_loopback(void);
int network_open_gateway(const struct spec *spec, struct gateway *gateway, struct sbx_error *err);

#endif
