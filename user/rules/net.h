/* SPDX-License-Identifier: MIT */
/* The entries of net.allow, net.deny and net.listen. */
#ifndef SBX_RULES_NET_H
#define SBX_RULES_NET_H

#include <sbx_table.h>

#include "base/buffer.h"
#include "base/error.h"

#define NET_NAME_MAX 253
#define NET_ANY_HOST_PORT "0:"

struct net_entry {
	/* In lower case, with any leading "*." and no trailing dot. Empty for an address. */
	char name[NET_NAME_MAX + 3];
	/* For a name, the ports alone. `rule` is left 0. */
	struct sbx_net_rule ranges[2];
	size_t range_count;
	bool any_host_port; /* of net.listen: the host's port is whichever is free */
};

int net_parse(const char *text, enum sbx_net_kind kind, struct net_entry *out,
	      struct sbx_error *err);
/*
 * Checks a host name that a client gave, and copies it in lower case without a trailing dot.
 * Addresses and anything that could be taken for one are no names.
 */
bool net_name_read(const char *text, size_t size, char name[NET_NAME_MAX + 1]);
/* Whether the entry in TEXT is for a name, and covers NAME on PORT. */
bool net_text_covers(const char *text, const char *name, uint16_t port);
/* PATTERN is an entry's name. */
bool net_name_matches(const char *pattern, const char *name);

#endif
