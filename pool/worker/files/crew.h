/* SPDX-License-Identifier: MIT */
/* Threads that share a list of small tasks with their caller, one thread for each CPU. */
#ifndef SBX_POOL_WORKER_FILES_CREW_H
#define SBX_POOL_WORKER_FILES_CREW_H

#include <semaphore.h>
#include <stdatomic.h>

#include "pool/worker/files/limits.h"
#include "pool/worker/thread.h"

/* A zeroed one has not started. */
struct crew {
	/* HAND is below `size`, and no two threads have the same. The stack has room for a chunk.
	 */
	void (*task)(void *context, unsigned int hand, size_t index);
	void *context;
	unsigned int size; /* with the caller */

	struct thread threads[CREW_MAX];
	atomic_uint hands;
	sem_t asked, done;
	atomic_size_t next;
	size_t count;
	bool stopping;
};

/* Starts as many threads as it can, which may be none. */
void crew_start(struct crew *crew);
/* Returns once the task has run for each index below COUNT. */
void crew_run(struct crew *crew, size_t count);
void crew_done(struct crew *crew);

#endif
