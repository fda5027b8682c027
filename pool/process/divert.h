/* SPDX-License-Identifier: MIT */
#ifndef SBX_POOL_PROCESS_DIVERT_H
#define SBX_POOL_PROCESS_DIVERT_H

#include "protocol/spec.h"

/* Has the connections that are the proxy's to serve reach the transparent listener on PORT. */
int divert_connections(const struct spec *spec, uint16_t port);

#endif
