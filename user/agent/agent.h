/* SPDX-License-Identifier: MIT */
/* The state of sbxd, and its start and stop. */
#ifndef SBX_AGENT_AGENT_H
#define SBX_AGENT_AGENT_H

#include "agent/audit/history.h"
#include "agent/config.h"
#include "agent/listener.h"
#include "agent/store.h"
#include "agent/tenure.h"

struct agent {
	struct config config;
	bool private;  /* serves one client, and ends with it */
	bool per_user; /* serves its own user alone, on config.socket, and ends when idle */
	struct tenure tenure;
	uint64_t started_us; /* by the wall clock */
	struct event_base *loop;
	struct pool_env env;
	struct enforcer *enforcer;
	struct sbx_error no_cgroups;	/* why it has none */
	struct sbx_error passed_over;	/* why "auto" did not take the first enforcer */
	struct sbx_error no_supervisor; /* why Landlock has to do without */
	struct pool pool;
	struct store store;
	struct listener listener;
	struct history history;
	struct peer *peers;
	struct conn_quota *conn_quotas;
	struct lease *leases;		/* by ID */
	struct lease *leases_by_cgroup; /* while they have processes */
	struct event *events[3];
	void (*stop)(struct agent *agent); /* for its parts to call */
};

/* CLIENT_FD is the client that started it, or -1. Unless `per_user` is set, that makes it private.
 */
int agent_start(struct agent *agent, int client_fd, struct sbx_error *err);
/* In place of agent_start(): ends the sandboxes that the last agent on the socket left. */
int agent_tear_down(struct agent *agent, struct sbx_error *err);
/* Makes the loop end, once only workers are left that the next agent can take over. */
void agent_stop(struct agent *agent);
void agent_done(struct agent *agent);

#endif
