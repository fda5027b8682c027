/* SPDX-License-Identifier: MIT */
/* What one user's connections may take of the agent: descriptors, memory and time. */
#ifndef SBX_AGENT_VISITOR_H
#define SBX_AGENT_VISITOR_H

#include "protocol/wire.h"

struct visitor;

/* Counts one more connection of the user, whose wire must get GUARD. */
int visitor_enter(struct visitor **visitors, uid_t uid, struct wire_guard **guard,
		  struct sbx_error *err);
void visitor_leave(struct wire_guard *guard);
/* The guard for a wire to one of the user's processes, which is no connection. NULL without memory.
 */
struct wire_guard *visitor_guard(struct visitor **visitors, uid_t uid);
/* Call it right before closing a socket that a user has written to. */
void visitor_watch(void);
void visitors_done(struct visitor **visitors);

#endif
