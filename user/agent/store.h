/* SPDX-License-Identifier: MIT */
/* Loaded policies, kept as text that the agent never parses: STATE/policies.v1/UID/NAME. */
#ifndef SBX_AGENT_STORE_H
#define SBX_AGENT_STORE_H

#include <sys/types.h>

#include "protocol/message.h"

#define STORE_COUNTERS 4093

struct store {
	char *path;    /* of the state folder, canonical; NULL if there is none */
	bool writable; /* a private agent only reads the policies that others have loaded */
	uint64_t opened_us;
	/* By a hash of the uid, so that one user's loads do not make other users start over. */
	uint64_t changes[STORE_COUNTERS];
};

/* PATH may be NULL for the default. Unless NEEDED, it may have no folder. */
int store_open(struct store *store, const char *path, bool needed, struct sbx_error *err);
void store_done(struct store *store);

/* Changes with any policy that the user can name. Never 0. */
uint64_t store_revision(const struct store *store, uid_t uid);
int store_put(struct store *store, uid_t uid, const char *name, const struct buffer *text,
	      struct sbx_error *err);
/* Returns a memfd with the user's policy of that name, or else root's. */
int store_get(const struct store *store, uid_t uid, const char *name, struct sbx_error *err);
/* Whether that name stands for root's policy when the user gives it. */
bool store_is_roots(const struct store *store, uid_t uid, const char *name);
int store_remove(struct store *store, uid_t uid, const char *name, struct sbx_error *err);
/* The user's and root's, or for root everyone's. */
struct json_object *store_list(const struct store *store, uid_t uid);

#endif
