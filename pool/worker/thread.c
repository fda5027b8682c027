// SPDX-License-Identifier: MIT
#include "pool/worker/thread.h"

#include <semaphore.h>
#include <sys/mman.h>

#include "base/cleanup.h"

#define GUARD_SIZE (128U << 10)
/* A command's process runs on it until its exec, and a file operation for all of its life. */
#define RUNNER_STACK_SIZE (8U << 20)

int thread_start(struct thread *thread, size_t stack_size, void *(*body)(void *), void *context)
{
	pthread_attr_t attributes;
	int ret;

	thread->stack_size = GUARD_SIZE + stack_size;
	thread->stack = mmap(NULL, thread->stack_size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
	if (thread->stack == MAP_FAILED)
		return -errno;
	/* Before Linux 6.7, the first use of such a stack could take a huge page. */
	madvise(thread->stack, thread->stack_size, MADV_NOHUGEPAGE);
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, thread->stack + GUARD_SIZE, stack_size);
	ret = mprotect(thread->stack, GUARD_SIZE, PROT_NONE)
		      ? errno
		      : pthread_create(&thread->id, &attributes, body, context);
	pthread_attr_destroy(&attributes);
	if (ret)
		munmap(thread->stack, thread->stack_size);
	return -ret;
}

void thread_join(struct thread *thread)
{
	pthread_join(thread->id, NULL);
	munmap(thread->stack, thread->stack_size);
}

struct runner {
	struct thread thread;
	sem_t asked, done;
	int (*function)(void *context); /* NULL ends it */
	void *context;
	int result;
};

static void *run(void *context)
{
	struct runner *runner = context;

	for (;;) {
		TEMP_FAILURE_RETRY(sem_wait(&runner->asked));
		if (!runner->function)
			return NULL;
		runner->result = runner->function(runner->context);
		sem_post(&runner->done);
	}
}

static int make_thread(void *context)
{
	struct runner *runner = context;

	return thread_start(&runner->thread, RUNNER_STACK_SIZE, run, runner);
}

int runner_start(struct runner *parent, struct runner **out)
{
	auto_free struct runner *runner = calloc(1, sizeof(*runner));
	int ret;

	if (!runner)
		return -ENOMEM;
	sem_init(&runner->asked, 0, 0);
	sem_init(&runner->done, 0, 0);
	ret = parent ? runner_call(parent, make_thread, runner) : make_thread(runner);
	if (!ret)
		*out = take_ptr(&runner);
	return ret;
}

int runner_call(struct runner *runner, int (*function)(void *context), void *context)
{
	runner->function = function;
	runner->context = context;
	sem_post(&runner->asked);
	TEMP_FAILURE_RETRY(sem_wait(&runner->done));
	return runner->result;
}

void runner_stop(struct runner *runner)
{
	if (!runner)
		return;
	runner->function = NULL;
	sem_post(&runner->asked);
	thread_join(&runner->thread);
	free(runner);
}
