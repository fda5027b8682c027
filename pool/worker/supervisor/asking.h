/* SPDX-License-Identifier: MIT */
/* Asking the user before a write to a protected file is denied. */
#ifndef SBX_POOL_WORKER_SUPERVISOR_ASKING_H
#define SBX_POOL_WORKER_SUPERVISOR_ASKING_H

#include "pool/worker/supervisor/call.h"

/*
 * Runs the call's handler. It holds locks, so it cannot wait for the user: it refuses, and is run
 * again if the user agrees.
 */
long asking_serve(struct call *call);
/* For the judge. Returns 0 if the user has allowed PATH, and otherwise -EACCES. */
int asking_consult(struct call *call, const char *path, const char *rule);
/*
 * For the judge, about a call that it allows. Under the bpf enforcer nothing confines the
 * supervisor, and other calls do not wait for its locks. So unless a yes was needed, this returns
 * -EACCES, and the call goes to the LSM.
 */
int asking_confirm(struct call *call);

#endif
