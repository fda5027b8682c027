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

/* The parts of that, for a VM's guest. No command can bind this port, so it is in nobody's way. */
#define NETWORK_LISTENER_PORT 1
/* Makes every address local. Returns 1, or 0 if the kernel has no IPv6, or -errno. */
int network_claim_all(void);
/* Returns a socket on PORT of every address, of both families if DUAL. */
int network_bind_everywhere(bool dual, int type, uint16_t port);

#endif
