/* SPDX-License-Identifier: MIT */
/* Freezes a sandbox and opens its private folders, for a client that copies its files. */
#ifndef SBX_POOL_WORKER_FREEZE_H
#define SBX_POOL_WORKER_FREEZE_H

#include "pool/worker/worker.h"

int freeze_serve(void *session, struct message *request, struct sbx_error *err);
int freeze_serve_folder(void *session, struct message *request, struct sbx_error *err);
/* The sandbox thaws once no session keeps it frozen. */
void freeze_let_go(struct session *session);
/* Stops a command that was started while the sandbox is frozen. */
void freeze_newcomer(const struct worker *worker, pid_t pid);

#endif
