/* SPDX-License-Identifier: MIT */
/* Connecting to the first of some addresses that answers. */
#ifndef SBX_PROXY_RELAY_DIAL_H
#define SBX_PROXY_RELAY_DIAL_H

#include "proxy/lookup.h"

struct addresses {
	struct in6_addr list[LOOKUP_ADDRESSES_MAX];
	size_t count;
};

/* Called once, from the loop, and ends the dial. Takes FD, or gets -errno and no meaningful PEER.
 */
typedef void dial_callback(void *owner, int fd, const struct in6_addr *peer);

/* Takes FIRST_FD, a socket for the first address, unless it is -1. NULL without memory. */
struct dial *dial_start(struct event_base *loop, const struct addresses *addresses, uint16_t port,
			int first_fd, dial_callback *done, void *owner);
/* DONE will not be called. Takes NULL. */
void dial_cancel(struct dial *dial);

#endif
