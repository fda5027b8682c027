// SPDX-License-Identifier: MIT
/* One client, one policy and one sandbox, used by several threads at once. */
#include <pthread.h>

#include "areas.h"

#define THREADS 6

/* cmocka's assertions belong to the main thread, so the others only report. */
struct task {
	struct sbx_policy *policy;
	struct sbx_sandbox *sandbox;
	struct sbx_process *process;
	int number;
	int ret;
	struct sbx_error err;
};

static int echo(struct sbx_sandbox *sandbox, const char *word, bool background,
		struct sbx_error *error)
{
	const struct sbx_exec_opts *opts = EXEC(.argv = WORDS("/bin/echo", "-n", word));
	struct sbx_result *result = NULL;
	uint64_t job = 0;
	int ret;

	if (background)
		ret = sbx_job_start(sandbox, opts, &job, error)
			      ?: sbx_job_wait(sandbox, job, -1, &result, error);
	else
		ret = sbx_run(sandbox, opts, &result, error);
	if (!ret && strcmp(result->out->data, word) != 0)
		ret = error_set(error, SBX_ERR_INTERNAL, "%s came back as %s", word,
				result->out->data);
	sbx_result_free(result);
	return ret;
}

static void *work(void *context)
{
	struct task *task = context;

	for (int round = 0; !task->ret && round < (in_guest() ? 2 : 40); round++) {
		struct sbx_sandbox *leased = NULL;
		char word[32];

		snprintf(word, sizeof(word), "%d.%d", task->number, round);
		task->ret = echo(task->sandbox, word, round % 4 == 1, &task->err)
				    ?: sbx_ping(task->sandbox, &task->err);
		task->ret = task->ret ?: sbx_acquire(task->policy, NULL, &leased, &task->err);
		task->ret = task->ret ?: echo(leased, word, false, &task->err);
		sbx_release(leased);
	}
	return NULL;
}

static void each_thread_gets_its_own_answers(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox = create(policy);
	struct task tasks[THREADS];
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++) {
		tasks[i] = (struct task){ policy, sandbox, .number = i };
		assert_int_equal(pthread_create(&threads[i], NULL, work, &tasks[i]), 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	for (int i = 0; i < THREADS; i++) {
		err = tasks[i].err;
		assert_ok(tasks[i].ret);
	}
	assert_int_equal(pool_state().killed_error, 0);
}

static void *terminate(void *context)
{
	struct task *task = context;

	task->ret = sbx_ping(task->sandbox, &task->err)
			    ?: sbx_process_signal(task->process, SIGTERM, true, &task->err);
	return NULL;
}

static void a_thread_that_waits_holds_up_no_other(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();
	struct task task = { .sandbox = sandbox,
			     .process = spawn(sandbox, EXEC(.shell = FOR_EVER)) };
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, terminate, &task), 0);
	assert_int_equal(finish(task.process)->signal, SIGTERM);
	pthread_join(thread, NULL);
	assert_int_equal(task.ret, 0);
}

AREA(threads, TEST(each_thread_gets_its_own_answers), TEST(a_thread_that_waits_holds_up_no_other));
