/* SPDX-License-Identifier: MIT */
/* One sandbox's denials by command, for the commands' results. A zeroed ledger is empty. */
#ifndef SBX_AGENT_AUDIT_LEDGER_H
#define SBX_AGENT_AUDIT_LEDGER_H

#include "rules/denial.h"

struct ledger {
	struct account *accounts; /* oldest first */
	size_t account_count;
	size_t bytes;
	uint64_t unassigned; /* lost, by a command that is not known: goes into the next result */
};

/* CMD_CGROUP is the command's cgroup, or 0. What there is no room for counts as lost. */
void ledger_add(struct ledger *ledger, uint64_t cmd_cgroup, const struct denial *denial);
/* Sets "denials" and "denials_lost" in REPLY. The command's later denials are only logged. */
void ledger_collect(struct ledger *ledger, uint64_t cmd_cgroup, const struct subject *subject,
		    struct json_object *reply);
/* After a collection, has the command's later denials kept for another. */
void ledger_forget(struct ledger *ledger, uint64_t cmd_cgroup);
void ledger_done(struct ledger *ledger);

#endif
