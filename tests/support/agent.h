/* SPDX-License-Identifier: MIT */
/* A suite's own sbxd. Whatever fails here bails out. */
#ifndef SBX_TESTS_AGENT_H
#define SBX_TESTS_AGENT_H

#include <limits.h>
#include <signal.h>

#include "base/buffer.h"
#include "host.h"

struct agent {
	/* The suite sets these. Only the folder, which must exist, has no default. */
	const char *folder;   /* gets sbxd.json, sbxd.sock and state */
	const char *enforcer; /* default: the one under test */
	const char *program;  /* default: the build's sbxd */
	gid_t group;	      /* that the socket is open to; default: "users" for root, else ours */
	int orphan_signal;    /* that it gets when the suite ends; default: SIGTERM */

	char config[PATH_MAX];
	char socket[PATH_MAX];
	pid_t pid; /* 0 unless it runs */
	FILE *messages;
};

/* Comes first. MEMBERS are the config's, beyond those that the struct gives. */
void agent_configure(struct agent *agent, const char *members);
void agent_spawn(struct agent *agent);
/* Adds its first messages to SAID. Returns 0 once it serves, or else its wait status or -1. */
int agent_await(struct agent *agent, struct buffer *said);
/* Returns once it serves. */
void agent_start(struct agent *agent);
/* Shows its messages as notes. Returns the wait status. */
int agent_stop(struct agent *agent, int signal);
/* Returns once it has stopped. */
void agent_pause(const struct agent *agent);
void agent_resume(const struct agent *agent);
/* Ends the sandboxes that it left running. Returns the wait status of sbxd --teardown. */
int agent_tear_down(const struct agent *agent);

#endif
