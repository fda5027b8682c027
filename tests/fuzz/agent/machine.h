/* SPDX-License-Identifier: MIT */
/* What the agent runs on, imitated: its listener, cgroups, enforcer and workers. */
#ifndef SBX_FUZZ_AGENT_MACHINE_H
#define SBX_FUZZ_AGENT_MACHINE_H

#include "agent/agent.h"

extern struct machine {
	uid_t caller; /* of the next connection */
	bool refuses; /* to start workers */
	bool mute;    /* the workers do not answer */
	uint64_t boxes;
	uint64_t draws;
	struct buffer denials; /* for each: the digit of a box, a target and a NUL */
} machine;

/* Lets the workers answer the agent. Returns whether one did. */
bool workers_pump(void);
void workers_say(size_t number, const char *json);
void workers_crash(size_t number);
void workers_done(void);

#endif
