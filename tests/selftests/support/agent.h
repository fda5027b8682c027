/* SPDX-License-Identifier: MIT */
/* The agent under test: the build's sbxd, with the enforcer that SBX_TEST_ENFORCER names. */
#ifndef SELFTESTS_AGENT_H
#define SELFTESTS_AGENT_H

#include "fixture.h"

#define AGENT_FOLDER ROOT "/agent"
#define AGENT_SOCKET AGENT_FOLDER "/sbxd.sock"
#define AGENT_STATE AGENT_FOLDER "/state"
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

/* A second agent, with the landlock enforcer. */
#define TWIN_FOLDER ROOT "/twin"
#define TWIN_SOCKET TWIN_FOLDER "/sbxd.sock"
void twin_start(void);
void twin_stop(void);

#endif
