/* SPDX-License-Identifier: MIT */
/* Reading and validating a compiled policy. The agent links this, but not the compiler. */
#ifndef SBX_RULES_TABLE_H
#define SBX_RULES_TABLE_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <sbx_table.h>

#include "base/error.h"

/* Proves in linear time that no use of the untrusted TABLE reads outside its SIZE bytes. */
int table_validate(const uint32_t *table, size_t size, struct sbx_error *err);

/* The rest need a validated table. A state whose verdict does not exist has every right denied. */
struct sbx_verdict table_lookup(const uint32_t *table, const char *path, size_t size);
/* The number of the rule that takes one of RIGHTS from PATH, lowest bit first, or 0. */
unsigned int table_blame(const uint32_t *table, const char *path, size_t size, unsigned int rights);
/* The first rule that denies the address, or else one that allows it, or NULL. */
const struct sbx_net_rule *table_find_net_rule(const uint32_t *table, bool listens,
					       const struct in6_addr *address, uint16_t port);
/*
 * Returns an array, which the caller frees, of pointers into TABLE: the text of each rule by its
 * number, from 1 to text_count, and NULL at 0. Returns NULL if memory is short.
 */
const char **table_texts(const uint32_t *table);

#endif
