/* SPDX-License-Identifier: MIT */
/* What one user's connections may take of the agent: descriptors, memory and time. */
#ifndef SBX_AGENT_CONN_QUOTA_H
#define SBX_AGENT_CONN_QUOTA_H

#include "protocol/wire.h"

struct conn_quota;

/* Counts one more connection of the user, whose wire must get GUARD. */
int conn_quota_enter(struct conn_quota **conn_quotas, uid_t uid, struct wire_guard **guard,
		     struct sbx_error *err);
void conn_quota_leave(struct wire_guard *guard);
/*
 * The guard for a socket to one of the user's workers or sidecars, which does not count as a
 * connection. Returns NULL if memory is short.
 */
struct wire_guard *conn_quota_guard(struct conn_quota **conn_quotas, uid_t uid);
/*
 * Arms a timer that interrupts a lingering close(). Call it right before closing a socket that a
 * user has written to.
 */
void conn_quota_watch(void);
void conn_quotas_done(struct conn_quota **conn_quotas);

#endif
