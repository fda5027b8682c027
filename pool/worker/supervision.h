/* SPDX-License-Identifier: MIT */
/*
 * The worker's side of supervision. Its main thread is not supervised, so commands are forked by
 * another thread that is. That thread also holds their Landlock domain: processes can trace and
 * inspect each other only if they have inherited the very same one.
 */
#ifndef SBX_POOL_WORKER_SUPERVISION_H
#define SBX_POOL_WORKER_SUPERVISION_H

#include "pool/worker/worker.h"

static inline bool worker_is_supervised(const struct worker *worker)
{
	return worker->spec.header->flags & SPEC_SUPERVISED;
}

/* Both do nothing without a supervisor. Call the first before installing the worker's filter. */
int supervision_prepare(struct worker *worker, struct sbx_error *err);
int supervision_start(struct worker *worker, struct sbx_error *err);
/* Passes on the denials so far, and marks their commands. */
void supervision_report(struct worker *worker);
/* Whether a call of a process that has been killed may still take effect. */
bool supervision_is_busy(const struct worker *worker);
void supervision_set_frozen(const struct worker *worker, bool frozen);
/* Returns whether the worker is fit for another job. */
bool supervision_reset(struct worker *worker);
/* How many threads the worker has, which all count against RLIMIT_NPROC. */
unsigned int supervision_threads(const struct worker *worker);
/* The agent's request to judge by another table. */
int supervision_serve_table(void *worker, struct message *request, struct sbx_error *err);

/*
 * Calls FORK in the thread that commands are forked from, and returns its result. Where a command
 * that reads INPUTS needs rules of its own, *RULESET_FD is set first, and the child must enter
 * that. COPIES says that the child gets a copy of the heap.
 */
pid_t supervision_fork(struct worker *worker, const int *inputs, size_t input_count,
		       int *ruleset_fd, bool copies, int (*fork)(void *context), void *context);
/* Brings the commands' Landlock rules up to date, as that does. Returns -errno or 0. */
int supervision_refresh(struct worker *worker);
/* Calls FORK under any supervisor's filter, but outside the commands' Landlock domain. */
pid_t supervision_fork_helper(struct worker *worker, int (*fork)(void *context), void *context);
/* Lets all calls of such a helper pass while it loads. 0 ends that. */
void supervision_exempt(const struct worker *worker, pid_t pid);
/* For a question that the supervisor has put. */
void supervision_answer(uint64_t id, bool allowed);

#endif
