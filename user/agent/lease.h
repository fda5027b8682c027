/* SPDX-License-Identifier: MIT */
/* A sandbox as users know it: a worker under an ID, from its acquisition to its release. */
#ifndef SBX_AGENT_LEASE_H
#define SBX_AGENT_LEASE_H

#include <uthash.h>

#include "agent/audit/ledger.h"
#include "agent/audit/survey.h"
#include "agent/peer.h"

/* Freed once it has neither an owner, who may still collect denials, nor an instance. */
struct lease {
	struct agent *agent;
	struct subject subject;
	struct instance *instance;
	struct peer *owner; /* NULL for a created sandbox, or an earlier agent's */
	bool ending;	    /* the instance is the pool's again, but may still have its processes */
	bool created;
	uint64_t cgroup;
	/* Commands with a lower cgroup ID may have had denials that only an earlier agent saw. */
	uint64_t complete_from;
	struct event *expiry;
	struct ledger ledger;
	struct survey survey;
	struct buffer running; /* the numbers of commands whose end is yet to be logged */
	UT_hash_handle by_id, by_cgroup;
	struct lease *prev, *next; /* among its owner's */
};

/* Leases INSTANCE to PEER, and answers the request that waits. */
int lease_begin(struct peer *peer, struct instance *instance, struct sbx_error *err);
/* Makes an acquired sandbox a created one. After a failure it ends. */
int lease_keep(struct lease *lease, uint64_t lifetime_ms, struct sbx_error *err);
struct lease *lease_find(const struct agent *agent, const char *id);
/* Gives the worker back. Its owner may still collect denials, until the release. */
void lease_end(struct lease *lease, enum release how);
void lease_release(struct lease *lease, enum release how);
bool lease_is_live(const struct lease *lease);

/* Resumes the lease of an earlier agent, or ends it unless the worker is ALIVE. */
void lease_resume(struct agent *agent, struct instance *instance, bool alive);
/* Ends the leases that no later agent could resume. */
void lease_end_unrecorded(struct agent *agent);
/* Detaches from the remaining leases' workers, which keep running. */
void lease_leave_all(struct agent *agent);

/*
 * Gives a denial or a loss to the survey, or else to the log and, unless CMD_CGROUP is NULL, to
 * that command's result.
 */
void lease_report(struct lease *lease, const uint64_t *cmd_cgroup, struct denial *denial);

/* Moves denials from the enforcer to ledgers and readers. Returns as enforcer_ops.drain. */
bool leases_collect_denials(struct agent *agent, bool all);
/* The pool's `vacated` handler. */
void lease_vacated(void *lease);

#endif
