/* SPDX-License-Identifier: MIT */
/* The listener that gets all of the sandbox's connections: finding out where each wants to go. */
#ifndef SBX_PROXY_RELAY_ENTRANCE_H
#define SBX_PROXY_RELAY_ENTRANCE_H

#include "proxy/relay/proxy.h"

int entrance_open(struct proxy *proxy, int listener, struct sbx_error *err);

#endif
