// SPDX-License-Identifier: MIT
#include "pool/worker/files/crew.h"

#include "base/cleanup.h"
#include "base/system.h"

#define STACK_SIZE (FILES_CHUNK + (128U << 10))

static void work(struct crew *crew, unsigned int hand)
{
	for (size_t index; (index = crew->next++) < crew->count;)
		crew->task(crew->context, hand, index);
}

static void *serve(void *context)
{
	struct crew *crew = context;
	const unsigned int hand = ++crew->hands;

	for (;;) {
		TEMP_FAILURE_RETRY(sem_wait(&crew->asked));
		if (crew->stopping)
			return NULL;
		work(crew, hand);
		sem_post(&crew->done);
	}
}

void crew_start(struct crew *crew)
{
	const unsigned int cpus = usable_cpus(CREW_MAX);

	sem_init(&crew->asked, 0, 0);
	sem_init(&crew->done, 0, 0);
	crew->size = 1;
	while (crew->size < cpus &&
	       !thread_start(&crew->threads[crew->size], STACK_SIZE, serve, crew))
		crew->size++;
}

void crew_run(struct crew *crew, size_t count)
{
	unsigned int asked = 0;

	crew->count = count;
	crew->next = 0;
	for (; asked + 1 < crew->size && asked < count / CREW_TASKS_EACH; asked++)
		sem_post(&crew->asked);
	work(crew, 0);
	/* A thread that has not yet got a CPU is not waited for. */
	for (; asked; asked--)
		if (sem_trywait(&crew->asked) < 0)
			TEMP_FAILURE_RETRY(sem_wait(&crew->done));
}

void crew_done(struct crew *crew)
{
	crew->stopping = true;
	for (unsigned int i = 1; i < crew->size; i++)
		sem_post(&crew->asked);
	for (unsigned int i = 1; i < crew->size; i++)
		thread_join(&crew->threads[i]);
}
