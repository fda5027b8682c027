/* SPDX-License-Identifier: MIT */
/* The worker's threads. A new one inherits its maker's seccomp filters, domain and capabilities. */
#ifndef SBX_POOL_WORKER_THREAD_H
#define SBX_POOL_WORKER_THREAD_H

#include <pthread.h>

struct thread {
	pthread_t id;
	char *stack;
	size_t stack_size;
};

int thread_start(struct thread *thread, size_t stack_size, void *(*body)(void *), void *context);
void thread_join(struct thread *thread);

/* A thread that only runs functions for another, which waits meanwhile. */
struct runner;

/* Has PARENT make it, or the calling thread if that is NULL. Returns -errno or 0. */
int runner_start(struct runner *parent, struct runner **out);
int runner_call(struct runner *runner, int (*function)(void *context), void *context);
/* Its children pass to another thread. RUNNER may be NULL. */
void runner_stop(struct runner *runner);

#endif
