/* SPDX-License-Identifier: MIT */
/* Decides whether a new connection may use the agent. */
#ifndef SBX_AGENT_ADMIT_H
#define SBX_AGENT_ADMIT_H

#include "base/error.h"
#include "pool/identity.h"

enum admission {
	ADMIT_ALL,
	ADMIT_OWNER, /* the agent's own user */
	/* Nor those that seccomp or Landlock may confine, since it listens without being asked to.
	 */
	ADMIT_UNCONFINED_OWNER,
};

/*
 * Finds out who connected on FD. A sandbox is built from the agent's view of the system, so a peer
 * with another view is refused: its paths would mean other files, and it may be confined itself.
 */
int admit(int fd, enum admission whom, struct identity *identity, struct sbx_error *err);

#endif
