/* SPDX-License-Identifier: MIT */
/* The state of sbx-proxy, which lasts as long as the process. */
#ifndef SBX_PROXY_RELAY_PROXY_H
#define SBX_PROXY_RELAY_PROXY_H

#include "policy/reach.h"
#include "proxy/lookup.h"
#include "proxy/parse/noise.h"
#include "proxy/parse/standin.h"
#include "proxy/relay/flow.h"
#include "proxy/relay/limits.h"
#include "proxy/relay/questions.h"

struct proxy {
	struct event_base *loop;
	struct settings settings;
	struct reach reach;
	struct questions worker;
	struct lookups *lookups;

	int listener_fd, resolver_fd; /* the sandbox's */
	bool has_rules, started;
	int spare_fd; /* given up to refuse a connection when no other is left */
	struct port *ports;
	struct connection *connections;
	size_t connection_count;

	struct conduits conduits;
	struct noise noise;
	struct standins standins;
};

#endif
