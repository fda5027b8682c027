/* SPDX-License-Identifier: MIT */
/* What the worker tells the agent. It waits here while the agent is slow or away. */
#ifndef SBX_WORKER_NEWS_H
#define SBX_WORKER_NEWS_H

#include "pool/worker/worker.h"

/* Takes MESSAGE, but not FD, which may be -1 and is left out if the message has to wait. */
void news_send(struct worker *worker, struct json_object *message, int fd);
/* Counts refusals that nobody can name any more. */
void news_count_lost(struct worker *worker, uint64_t count);
/* For when the agent can take more. */
void news_flush(struct worker *worker);
/* Whether an agent listens, and some of what was sent has yet to reach it. */
bool news_is_behind(const struct worker *worker);
/* Whether a refusal, or a count of them, may have yet to leave. */
bool news_owes_refusals(const struct worker *worker);

#endif
