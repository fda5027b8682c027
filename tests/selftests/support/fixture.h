/* SPDX-License-Identifier: MIT */
/* Files and agents for the tests. Whatever fails here bails out. */
#ifndef SELFTESTS_FIXTURE_H
#define SELFTESTS_FIXTURE_H

#include "tests/support/agent.h"

/* A tmpfs that passes later mounts on to sandboxes. Not below /tmp or /run, which can be private.
 */
#define ROOT "/var/cache/selftest"
#define PROBE_PROGRAM ROOT "/bin/probe"

#define AGENT_FOLDER ROOT "/agent"
#define AGENT_SOCKET AGENT_FOLDER "/sbxd.sock"
#define AGENT_STATE AGENT_FOLDER "/state"
/* An ordinary user, and the group that the agents serve. */
#define USER_UID 4321
#define USER_GID 65534

/* The agent with the enforcer under test, and one with landlock to compare it with. */
extern struct agent tested, twin_agent;

/* Starts neither agent. */
void fixture_init(void);
/* Makes ROOT/NAME the current folder, which is the workspace of the probes that follow. */
void fixture_enter(const char *name);
/* Makes "folder/", "link -> target" or "file", with its parents. Anybody may use it. */
void fixture_make(const char *entry);
#define fixture_tree(...) fixture_make_all((const char *const[]){ __VA_ARGS__, NULL })
void fixture_make_all(const char *const *entries);
void fixture_write(const char *path, const char *text);
void fixture_copy(const char *from, const char *to);
void fixture_shell(const char *script);

#endif
