/* SPDX-License-Identifier: MIT */
/* Starting an agent. Both calls return a connection to it, on which it greets or says why not. */
#ifndef SBX_LIB_LAUNCH_H
#define SBX_LIB_LAUNCH_H

#include <sys/types.h>

#include "base/error.h"

/* It ends with that connection, and the caller then reaps PID. */
int launch_private_agent(const char *enforcer, pid_t *pid, struct sbx_error *err);
/* It is no child of this process, and outlasts it. */
int launch_user_agent(const char *enforcer, struct sbx_error *err);

#endif
