/* SPDX-License-Identifier: MIT */
/* Decides whether a new connection may use the agent. */
#ifndef SBX_AGENT_ADMIT_H
#define SBX_AGENT_ADMIT_H

#include "base/error.h"
#include "pool/identity.h"

/*
 * Finds out who connected on FD. A sandbox is built from the agent's view of the system, so a peer
 * with another view is refused: its paths would mean other files, and it may be confined itself.
 */
int admit(int fd, bool any_user, struct identity *identity, struct sbx_error *err);

#endif
