/* SPDX-License-Identifier: MIT */
/* Redirects a private network's TCP connections to the proxy. */
#ifndef SBX_POOL_PROCESS_DIVERT_H
#define SBX_POOL_PROCESS_DIVERT_H

#include "protocol/spec.h"

/* Adds nftables rules that send those connections to the transparent listener on PORT. */
int divert_connections(const struct spec *spec, uint16_t port);
/* Removes those rules. */
int divert_clear(void);

#endif
