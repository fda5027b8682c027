/* SPDX-License-Identifier: MIT */
/* The agent under test: the build's sbxd, with the enforcer that SBX_TEST_ENFORCER names. */
#ifndef SELFTESTS_AGENT_H
#define SELFTESTS_AGENT_H

#include "fixture.h"

#define AGENT_SOCKET ROOT "/agent/sbxd.sock"
#define AGENT_STATE ROOT "/agent/state"
/* An ordinary user, and the group that the agent serves. */
#define USER_UID 4321
#define USER_GID 65534

bool agent_uses_bpf(void);
/* Returns once it serves. */
void agent_start(void);
/* Returns its wait status. */
int agent_stop(int signal);
/* Returns once it has stopped. */
void agent_pause(void);
void agent_resume(void);

#endif
