/* SPDX-License-Identifier: MIT */
/* Events for the agent. They queue here while the agent is slow or away. */
#ifndef SBX_POOL_WORKER_EVENTS_H
#define SBX_POOL_WORKER_EVENTS_H

#include "pool/worker/worker.h"

/* Takes MESSAGE, but not FD, which may be -1 and is left out if the message has to wait. */
void events_send(struct worker *worker, struct json_object *message, int fd);
/* Tells the agent that the worker can take a client. */
void events_send_ready(struct worker *worker);
/* Counts refusals whose details were lost. */
void events_count_lost(struct worker *worker, uint64_t count);
/* Sends queued events. Call it when the agent can take more. */
void events_flush(struct worker *worker);
/* Whether an agent listens, and some of what was sent has yet to reach it. */
bool events_is_behind(const struct worker *worker);
/* Whether a refusal, or a count of them, may still be unsent. */
bool events_owes_refusals(const struct worker *worker);

#endif
