/* SPDX-License-Identifier: MIT */
/* The suite's own sbxd, in a scratch folder. One runs at a time. */
#ifndef SBX_TESTS_LIBRARY_AGENT_H
#define SBX_TESTS_LIBRARY_AGENT_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/buffer.h"

bool in_guest(void);
const char *enforcer_under_test(void);
/* Not below /tmp, which sandboxes do not share. It is removed at exit. */
const char *scratch_folder(void);
/* Points HOME at a new folder in it. */
void make_home(void);
void remove_tree(const char *path);

const char *agent_socket(void);
/* The group that the socket is open to. */
gid_t agent_group(void);
pid_t agent_pid(void);

/*
 * POOL holds the members of the config's "pool". Returns 0 once the agent serves. Otherwise it
 * returns the wait status, and adds what the agent said to LOG.
 */
int agent_try(const char *pool, struct buffer *log);
/* Ends the program if the agent does not start. */
void agent_start(const char *pool);
/* Returns the wait status, or 0 if no agent runs. */
int agent_stop(void);

#endif
