/* SPDX-License-Identifier: MIT */
/* net.listen: ports of the host's loopback that lead to the same ports of the sandbox's. */
#ifndef SBX_PROXY_RELAY_INBOUND_H
#define SBX_PROXY_RELAY_INBOUND_H

#include "proxy/relay/proxy.h"

/* Closes and opens ports until they are those of the rules. After a failure some may be missing. */
int inbound_follow_rules(struct proxy *proxy, struct json_object *earlier, struct sbx_error *err);
/* The host's port for each one that was chosen, or NULL. It is the next proxy's EARLIER. */
struct json_object *inbound_chosen_ports(const struct proxy *proxy);
bool inbound_has_port(const struct proxy *proxy, uint16_t number);

#endif
