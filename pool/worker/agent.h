/* SPDX-License-Identifier: MIT */
/* The worker's connection to the agent, and to the next agent after a restart. */
#ifndef SBX_POOL_WORKER_AGENT_H
#define SBX_POOL_WORKER_AGENT_H

#include "pool/worker/worker.h"

/* Serves the agent's requests by ROUTES. */
int agent_listen(struct worker *worker, const struct request_kind *routes, struct sbx_error *err);
int agent_serve_adopt(void *worker, struct message *request, struct sbx_error *err);

#endif
