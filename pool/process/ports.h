/* SPDX-License-Identifier: MIT */
/* The ports on which the proxy listens where nftables cannot hand it every connection. */
#ifndef SBX_POOL_PROCESS_PORTS_H
#define SBX_POOL_PROCESS_PORTS_H

#include "protocol/spec.h"
#include "protocol/worker_start.h"

struct ports {
	uint16_t numbers[WORKER_LISTENERS_MAX];
	size_t count;
	char *gap; /* a rule that has too many ports for that, or NULL */
};

/* Fills zeroed PORTS. Returns -errno or 0. */
int ports_list(const struct spec *spec, struct ports *ports);
void ports_done(struct ports *ports);

#endif
