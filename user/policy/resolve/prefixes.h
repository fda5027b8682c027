/* SPDX-License-Identifier: MIT */
/* Numbered keys, to find those that begin with a given key or that it begins with. */
#ifndef SBX_POLICY_RESOLVE_PREFIXES_H
#define SBX_POLICY_RESOLVE_PREFIXES_H

#include "base/buffer.h"

/* Zeroed is empty. */
struct prefixes {
	struct buffer keys, entries;
	struct buffer found;
};

void prefixes_add(struct prefixes *prefixes, const char *key, size_t number);
/* Comes after the last addition. Returns -ENOMEM or 0. */
int prefixes_sort(struct prefixes *prefixes);
/* Notes the numbers of the keys that are related to KEY. */
void prefixes_find(struct prefixes *prefixes, const char *key);
/*
 * Hands over the numbers that were noted, in rising order and each once. They last until the next
 * search. Returns their count, or -ENOMEM.
 */
ssize_t prefixes_take(struct prefixes *prefixes, const size_t **numbers);
void prefixes_done(struct prefixes *prefixes);
#define auto_prefixes auto_cleanup(prefixes_done)

#endif
