/* SPDX-License-Identifier: MIT */
/*
 * How many threads take calls. The kernel wakes all that wait for one, so a thread that is not
 * needed makes every call slower. One stands by instead, and joins when calls are kept waiting.
 */
#ifndef SBX_POOL_WORKER_SUPERVISOR_THREADS_H
#define SBX_POOL_WORKER_SUPERVISOR_THREADS_H

#include <stdbool.h>

/* Starts the first thread. Each runs SERVE, which calls threads_join() before it takes a call. */
int threads_start(void *(*serve)(void *));
/* Returns once this thread is needed. */
void threads_join(void);
/* Around the wait for a call. threads_begin_waiting() may put the thread on standby for a while. */
void threads_begin_waiting(void);
void threads_end_waiting(void);
/* Whether that many threads can block indefinitely and still leave one for other calls. */
bool threads_can_spare(unsigned int blocked);

#endif
