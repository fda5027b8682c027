/* SPDX-License-Identifier: MIT */
/* Which destinations the net rules let a sandbox reach. Pure: it resolves and dials nothing. */
#ifndef SBX_RULES_REACH_H
#define SBX_RULES_REACH_H

#include <netinet/in.h>

#include "base/json.h"
#include "rules/net.h"

#define REACH_NO_GRANT "no grant: net.allow"

struct reach_rule {
	struct net_entry entry;
	char *text; /* as denials name it */
};

struct reach {
	struct reach_rule *rules; /* allow, deny and listen */
	size_t count;
	bool audit;
	bool asks;
	struct json_object *direct_ports; /* of localhost; NULL if all connections may be direct */
};

struct ruling {
	bool allowed;
	bool reported;	  /* a denial, or in audit mode one that is let through */
	const char *rule; /* static, or the reach's */
};

/* NETWORK is what policy_network() made. REACH needs reach_done() after a failure too. */
int reach_read(struct reach *reach, struct json_object *network, struct sbx_error *err);
void reach_done(struct reach *reach);

/* NAME comes from net_name_read(). A PORT of 0 asks whether any port is open. */
struct ruling reach_name(const struct reach *reach, const char *name, uint16_t port);
/* For a client that gave the address itself. IPv4 is ::ffff:a.b.c.d, here and below. */
struct ruling reach_address(const struct reach *reach, const struct in6_addr *address,
			    uint16_t port);
/* For an address that an allowed name resolved to. If allowed, its rule may be empty. */
struct ruling reach_resolved(const struct reach *reach, const struct in6_addr *address,
			     uint16_t port);
/* For a client that connects without asking a proxy. The rules above apply as well. */
struct ruling reach_directly(const struct reach *reach, bool to_localhost, uint16_t port);
/* Whether the user is asked about that ruling on a name: only if no rule spoke of it. */
bool reach_may_ask(const struct reach *reach, struct ruling ruling);
/* The deny rule that covers the address, or NULL. */
const char *reach_denial(const struct reach *reach, const struct in6_addr *address, uint16_t port);

/* The rule that refuses an address which is not public, such as a loopback one, or NULL. */
const char *reach_special(const struct in6_addr *address);
bool reach_is_private(const struct in6_addr *address);
/* Whether RANGE is "*", which in a private network opens all names but only public addresses. */
bool reach_is_wildcard(const struct sbx_net_rule *range);
bool reach_covers(const struct sbx_net_rule *range, const struct in6_addr *address);

#endif
