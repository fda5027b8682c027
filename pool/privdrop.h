/* SPDX-License-Identifier: MIT */
/* Drops the descriptors and privileges that a child inherits from the agent. All return -errno. */
#ifndef SBX_POOL_PRIVDROP_H
#define SBX_POOL_PRIVDROP_H

#include <sys/capability.h>

#include "pool/identity.h"

#define PRIVDROP_FDS_MAX 16

/*
 * Leaves the child none of the agent's BPF maps, locks, client sockets or terminal. FDS[N] becomes
 * descriptor N, or /dev/null if it is -1, and is set to N. The last one is closed by exec.
 */
int privdrop_descriptors(int *fds, int count);
int privdrop_keyring(void);
/* Keeps the permitted capabilities. */
int privdrop_identity(const struct identity *identity);
int privdrop_capabilities(const cap_value_t *kept, int count);
/* Takes all but KEPT from the bounding set, so that no program gets them back. */
int privdrop_bounding_set(const cap_value_t *kept, int count);

/*
 * Drops all but PASSED_ON, which survive exec as ambient capabilities. They must be in the bounding
 * set.
 */
int privdrop_all_but(const cap_value_t *passed_on, int count);

#endif
