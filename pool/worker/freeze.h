/* SPDX-License-Identifier: MIT */
/* Holding a sandbox still, and showing its private folders, for a client that copies its files. */
#ifndef SBX_POOL_WORKER_FREEZE_H
#define SBX_POOL_WORKER_FREEZE_H

#include "pool/worker/worker.h"

int freeze_serve(void *session, struct message *request, struct sbx_error *err);
int freeze_serve_folder(void *session, struct message *request, struct sbx_error *err);
/* The sandbox goes on once no session holds it. */
void freeze_let_go(struct session *session);
/* Holds a command that was started meanwhile. */
void freeze_newcomer(const struct worker *worker, pid_t pid);

#endif
