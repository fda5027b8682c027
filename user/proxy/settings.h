/* SPDX-License-Identifier: MIT */
/* The agent's `proxy` settings, from the environment that protocol/proxy_start.h describes. */
#ifndef SBX_PROXY_SETTINGS_H
#define SBX_PROXY_SETTINGS_H

#include <netinet/in.h>

#include "base/json.h"
#include "proxy/parse/endpoint.h"

#define SETTINGS_CREDENTIALS_MAX 768 /* bytes of USER:PASSWORD */

struct upstream {
	/* A name or an address without brackets, as lookup_start() takes it. */
	char host[NET_NAME_MAX + 1];
	uint16_t port; /* 0 if there is none */
	/* The value of Proxy-Authorization, "Basic ...", or empty. */
	char authorization[sizeof("Basic ") + SETTINGS_CREDENTIALS_MAX / 3 * 4UL];
};

struct settings {
	struct upstream upstream;
	/* From the caller's variables. They count only if the agent has no upstream. */
	struct upstream for_http, for_https;
	char *no_proxy;
	struct in6_addr resolver;
	uint16_t resolver_port; /* 0 for the system's resolvers */
	const char *ca_file;	/* NULL for the system's */
};

/* Errors never quote the upstream, which may hold a password. */
int settings_read(struct settings *settings, struct sbx_error *err);
/* Takes the caller's proxy variables from the network's rules. */
int settings_take_callers(struct settings *settings, struct json_object *network,
			  struct sbx_error *err);
/* The proxy that leads to TARGET, or NULL. IS_HTTP says that no TLS is spoken to it. */
const struct upstream *settings_upstream(const struct settings *settings,
					 const struct endpoint *target, bool is_http);
/* Where this distribution keeps the authorities that it trusts. */
const char *settings_system_bundle(void);

#endif
