/* SPDX-License-Identifier: MIT */
/* The agent's `proxy` settings, from the environment that protocol/proxy_start.h describes. */
#ifndef SBX_PROXY_SETTINGS_H
#define SBX_PROXY_SETTINGS_H

#include <netinet/in.h>

#include "rules/net.h"

#define SETTINGS_CREDENTIALS_MAX 768 /* bytes of USER:PASSWORD */

struct settings {
	/* A name or an address without brackets, as lookup_start() takes it. */
	char upstream_host[NET_NAME_MAX + 1];
	uint16_t upstream_port; /* 0 if there is no upstream */
	/* The value of Proxy-Authorization, "Basic ...", or empty. */
	char upstream_authorization[sizeof("Basic ") + SETTINGS_CREDENTIALS_MAX / 3 * 4UL];
	struct in6_addr resolver;
	uint16_t resolver_port; /* 0 for the system's resolvers */
	const char *ca_file;	/* NULL for the system's */
};

/* Errors never quote the upstream, which may hold a password. */
int settings_read(struct settings *settings, struct sbx_error *err);
/* Where this distribution keeps the authorities that it trusts. */
const char *settings_system_bundle(void);

#endif
