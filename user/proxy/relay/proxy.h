/* SPDX-License-Identifier: MIT */
/* The state of sbx-proxy, which lasts as long as the process. */
#ifndef SBX_PROXY_RELAY_PROXY_H
#define SBX_PROXY_RELAY_PROXY_H

#include "proxy/lookup.h"
#include "proxy/parse/dns_dedup.h"
#include "proxy/parse/fake_ip.h"
#include "proxy/relay/decrypt.h"
#include "proxy/relay/flow.h"
#include "proxy/relay/limits.h"
#include "proxy/relay/traffic.h"
#include "proxy/relay/worker_rpc.h"
#include "rules/reach.h"

struct proxy {
	struct event_base *loop;
	struct settings settings;
	struct reach reach;
	struct rpcs worker;
	struct decrypter decrypter;
	struct lookups *lookups;

	int resolver_fd; /* the sandbox's */
	bool has_rules, started;
	int spare_fd; /* given up to refuse a connection when no other is left */
	struct port *ports;
	struct connection *connections;
	size_t connection_count;

	struct relays relays;
	struct traffic_log traffic;
	struct dns_dedup dns_dedup;
	struct fake_ips fake_ips;
};

#endif
