// SPDX-License-Identifier: MIT
#include "pool/worker/supervisor/threads.h"

#include <poll.h>
#include <sched.h>
#include <semaphore.h>

#include "base/system.h"
#include "pool/worker/supervisor/call.h"
#include "pool/worker/thread.h"

#define STACK_SIZE (512U << 10)
#define WATCH_NS 1000000
/* A thread stands by once it has found another one waiting after so many calls in a row. */
#define NEEDLESS_CALLS 8

static void *(*thread_main)(void *);
static unsigned int cpu_count;
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
/* All threads, those that take calls, and those of these that wait for one. */
static atomic_uint thread_count, joined_count, waiting_count;
static atomic_ulong call_count;

/* Held by the standby thread that watches. It sleeps on `woken` while no calls come. */
static pthread_mutex_t watch_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool watcher_sleeps;
static sem_t woken;

static int keep_one_standing_by(void)
{
	struct thread thread;
	int ret = 0;

	if (thread_count > joined_count)
		return 0;
	pthread_mutex_lock(&start_lock);
	if (thread_count <= joined_count && thread_count < SUPERVISOR_THREADS_MAX) {
		ret = thread_start(&thread, STACK_SIZE, thread_main, NULL);
		thread_count += !ret;
	}
	pthread_mutex_unlock(&start_lock);
	return ret;
}

int threads_start(void *(*serve)(void *))
{
	thread_main = serve;
	cpu_count = usable_cpus(CPU_SETSIZE);
	sem_init(&woken, 0, 0);
	return keep_one_standing_by();
}

static bool is_behind(void)
{
	return joined_count < cpu_count + supervisor.waits &&
	       poll(&(struct pollfd){ supervisor.listener, POLLIN }, 1, 0) > 0;
}

static void sleep_unless_called(unsigned long seen)
{
	watcher_sleeps = true;
	if (call_count == seen || !atomic_exchange(&watcher_sleeps, false))
		TEMP_FAILURE_RETRY(sem_wait(&woken));
}

void threads_join(void)
{
	pthread_mutex_lock(&watch_lock);
	while (joined_count) {
		unsigned long seen = call_count;

		nanosleep(&(struct timespec){ .tv_nsec = WATCH_NS }, NULL);
		if (!waiting_count && (call_count == seen || is_behind()))
			break;
		if (call_count == seen)
			sleep_unless_called(seen);
	}
	joined_count++;
	pthread_mutex_unlock(&watch_lock);
}

static void wake_watcher(void)
{
	if (watcher_sleeps && atomic_exchange(&watcher_sleeps, false))
		sem_post(&woken);
}

void threads_begin_waiting(void)
{
	static _Thread_local unsigned int needless;

	needless = waiting_count ? needless + 1 : 0;
	if (needless == NEEDLESS_CALLS) {
		joined_count--;
		threads_join();
		needless = 0;
	}
	waiting_count++;
}

void threads_end_waiting(void)
{
	waiting_count--;
	call_count++;
	wake_watcher();
	keep_one_standing_by();
}

bool threads_can_spare(unsigned int blocked)
{
	return blocked <= SUPERVISOR_WAITS_MAX && blocked < thread_count;
}

unsigned int supervisor_thread_count(void)
{
	return thread_count;
}

void supervisor_hold_threads(bool hold)
{
	if (hold)
		pthread_mutex_lock(&start_lock);
	else
		pthread_mutex_unlock(&start_lock);
}
