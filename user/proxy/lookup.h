/* SPDX-License-Identifier: MIT */
/* Finding a name's addresses without blocking. Nothing is cached. */
#ifndef SBX_PROXY_LOOKUP_H
#define SBX_PROXY_LOOKUP_H

#include <event2/event.h>

#include "proxy/settings.h"

#define LOOKUP_HOSTS_FILE "/etc/hosts"
#define LOOKUP_RESOLVERS_FILE "/etc/resolv.conf"

#define LOOKUP_ADDRESSES_MAX 16
#define LOOKUP_TIMEOUT_MS 10000
#define LOOKUP_PENDING_MAX 8192 /* a cancelled one counts until its queries end */

struct lookup_result {
	struct in6_addr addresses[LOOKUP_ADDRESSES_MAX]; /* IPv4 first */
	size_t count;					 /* 0 after a failure */
	int error;	     /* -ENOENT if the name has no address, -ETIMEDOUT or -EIO */
	const char *failure; /* the same in words; static */
};

struct lookups;
struct lookup;
typedef void lookup_callback(const struct lookup_result *result, void *context);

/* Lasts as long as the process. NULL if memory ran out. */
struct lookups *lookups_new(struct event_base *events, const struct settings *settings);

/*
 * HOST is a name, or an address without brackets. DONE is called once, from the event loop and
 * never from here, and the handle ends with that call. Returns NULL at the limit, or without
 * memory or descriptors.
 */
struct lookup *lookup_start(struct lookups *lookups, const char *host, lookup_callback *done,
			    void *context);
/* DONE will not be called. Takes NULL. */
void lookup_cancel(struct lookup *lookup);

#endif
