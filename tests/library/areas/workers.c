// SPDX-License-Identifier: MIT
/* When a worker is started, used again or destroyed. */
#include <sys/pidfd.h>

#include "areas.h"

/* The pool trusts a worker that it heard from a moment ago. This is well past that. */
#define TRUST_US 12000

static void run_one_job(struct sbx_policy *policy)
{
	struct sbx_sandbox *sandbox = acquire(policy);

	assert_string_equal(shell(sandbox, "echo ran"), "ran\n");
	dispose(sandbox);
}

static unsigned int warm(struct sbx_policy *policy, unsigned int count)
{
	unsigned int idle = 0;

	assert_ok(sbx_pool_warm(policy, count, &idle, &err));
	return idle;
}

static void a_cold_acquire_spawns_and_a_clean_release_returns_the_worker(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox;
	pid_t worker;

	assert_pool(.spawned = 0);
	sandbox = acquire(policy);
	assert_pool(.leased = 1, .spawned = 1);
	worker = only_worker();
	dispose(sandbox);
	assert_pool(.idle = 1, .spawned = 1);
	assert_int_equal(only_worker(), worker);
}

static void two_runs_in_a_row_spawn_one_worker(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);

	run_one_job(policy);
	run_one_job(policy);
	assert_pool(.idle = 1, .spawned = 1, .reused = 1);
}

static void warming_is_capped_and_idempotent(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);

	assert_int_equal(warm(policy, 1), 1);
	assert_int_equal(warm(policy, 1), 1);
	assert_pool(.idle = 1, .spawned = 1);
	assert_int_equal(warm(policy, 100), MAX_IDLE);
	assert_int_equal(warm(policy, 100), MAX_IDLE);
	assert_int_equal(warm(policy, 1), MAX_IDLE);
	run_one_job(policy);
	assert_pool(.idle = MAX_IDLE, .spawned = MAX_IDLE);
	assert_error(sbx_pool_warm(policy, 0, NULL, &err), SBX_ERR_INVALID, "1 or more");
}

static void warming_stops_at_the_cap_on_all_workers(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);

	for (int i = 1; i < MAX_WORKERS; i++)
		acquire(policy);
	assert_int_equal(warm(policy, MAX_IDLE), 1);
	assert_pool(.idle = 1, .leased = MAX_WORKERS - 1, .spawned = MAX_WORKERS);
}

static void a_release_into_a_full_bucket_destroys_the_worker(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox = acquire(policy);
	pid_t worker = only_worker();

	assert_int_equal(warm(policy, MAX_IDLE), MAX_IDLE);
	dispose(sandbox);
	assert_pool(.idle = MAX_IDLE, .spawned = MAX_IDLE + 1, .killed_idle = 1);
	assert_false(process_exists(worker));
}

static void draining_spares_leased_workers(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox = acquire(policy);
	unsigned int destroyed = 0;

	warm(policy, MAX_IDLE);
	assert_ok(sbx_pool_drain(client, &destroyed, &err));
	assert_int_equal(destroyed, MAX_IDLE);
	assert_pool(.leased = 1, .spawned = MAX_IDLE + 1, .killed_idle = MAX_IDLE);
	shell(sandbox, ":");
}

/* With an empty pool, the agent's only child. */
static pid_t prefork(void)
{
	const char *children = text_of("/proc/%d/task/%d/children", agent.pid, agent.pid);
	pid_t pid = (pid_t)strtol(read_file(children), NULL, 10);

	assert_string_equal(read_file(children), text_of("%d ", pid));
	eventually(!strcmp(read_file(text_of("/proc/%d/comm", pid)), "sbx-spare\n"));
	return pid;
}

static void a_cold_start_takes_the_prefork_and_leaves_another(void **state)
{
	struct sbx_sandbox *sandbox;
	pid_t first;

	assert_pool(.spawned = 0);
	first = prefork();
	sandbox = any_sandbox();
	assert_int_equal(only_worker(), first);
	sbx_mark_dirty(sandbox);
	dispose(sandbox);
	assert_pool(.spawned = 1, .killed_error = 1);
	assert_int_not_equal(prefork(), first);
}

static void a_killed_prefork_fails_no_start(void **state)
{
	auto_close int pidfd = -1;
	pid_t first;

	assert_pool(.spawned = 0);
	first = prefork();
	pidfd = pidfd_open(first, 0);
	assert_return_code(pidfd_send_signal(pidfd, SIGKILL, NULL, 0), errno);
	await_readable(pidfd);
	run_one_job(open_policy(OPEN_FS));
	assert_pool(.idle = 1, .spawned = 1);
	assert_false(process_exists(first));
}

static void assert_replaced(struct sbx_policy *policy, pid_t worker)
{
	run_one_job(policy);
	assert_pool(.idle = 1, .spawned = 2, .killed_error = 1);
	assert_false(process_exists(worker));
}

static void a_dirty_worker_is_destroyed(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox = acquire(policy);
	pid_t worker = only_worker();

	sbx_mark_dirty(sandbox);
	dispose(sandbox);
	assert_replaced(policy, worker);
}

static pid_t make_idle_worker(struct sbx_policy *policy)
{
	run_one_job(policy);
	assert_pool(.idle = 1, .spawned = 1);
	return only_worker();
}

static void a_worker_that_crashed_while_idle_is_destroyed(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	pid_t worker = make_idle_worker(policy);

	assert_return_code(kill(worker, SIGKILL), errno);
	assert_pool(.spawned = 1, .killed_error = 1);
	assert_replaced(policy, worker);
}

static void a_worker_that_crashed_under_a_command_is_destroyed(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox = acquire(policy);
	struct sbx_process *process =
		spawn(sandbox, EXEC(SBX_EXEC_STREAM, .shell = "echo up; " FOR_EVER));
	struct sbx_result *result = NULL;
	pid_t worker = only_worker();

	await_output(process, "up\n");
	assert_return_code(kill(worker, SIGKILL), errno);
	assert_error(sbx_process_wait(process, &result, &err), SBX_ERR_UNAVAILABLE, "the sandbox");
	assert_error(sbx_run(sandbox, EXEC(.shell = ":"), &result, &err), SBX_ERR_UNAVAILABLE,
		     "the sandbox");
	dispose(process);
	dispose(sandbox);
	assert_replaced(policy, worker);
}

static void a_worker_whose_command_timed_out_is_destroyed(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox = acquire(policy);
	pid_t worker = only_worker();

	assert_true(run(sandbox, EXEC(.shell = FOR_EVER, .timeout_ms = 20))->timed_out);
	dispose(sandbox);
	assert_replaced(policy, worker);
}

static void an_idle_worker_that_does_not_answer_is_destroyed(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	pid_t worker = make_idle_worker(policy);
	uint64_t heard_us = clock_now_us();

	assert_return_code(kill(worker, SIGSTOP), errno);
	eventually(strstr(read_file(text_of("/proc/%d/stat", worker)), ") T ") &&
		   clock_now_us() - heard_us > TRUST_US);
	assert_replaced(policy, worker);
}

static void a_worker_that_does_not_reset_is_destroyed(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox = acquire(policy);
	pid_t worker = only_worker();

	assert_return_code(kill(worker, SIGSTOP), errno);
	dispose(sandbox);
	assert_replaced(policy, worker);
}

static void max_uses_recycles(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	pid_t worker = make_idle_worker(policy);

	for (int use = 2; use < MAX_USES; use++)
		run_one_job(policy);
	assert_pool(.idle = 1, .spawned = 1, .reused = MAX_USES - 2);
	run_one_job(policy);
	assert_pool(.spawned = 1, .reused = MAX_USES - 1, .killed_max_uses = 1);
	assert_false(process_exists(worker));
	run_one_job(policy);
	assert_pool(.idle = 1, .spawned = 2, .reused = MAX_USES - 1, .killed_max_uses = 1);
}

static void a_created_sandbox_takes_a_warm_worker_and_never_returns_it(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	pid_t worker = make_idle_worker(policy);

	assert_ok(sbx_destroy(client, sbx_sandbox_id(create(policy)), &err));
	assert_false(process_exists(worker));
	assert_pool(.spawned = 1, .reused = 1);
}

AREA(workers, TEST(a_cold_acquire_spawns_and_a_clean_release_returns_the_worker),
     TEST(two_runs_in_a_row_spawn_one_worker), TEST(warming_is_capped_and_idempotent),
     TEST(warming_stops_at_the_cap_on_all_workers),
     TEST(a_release_into_a_full_bucket_destroys_the_worker), TEST(draining_spares_leased_workers),
     TEST(a_cold_start_takes_the_prefork_and_leaves_another), TEST(a_killed_prefork_fails_no_start),
     TEST(a_dirty_worker_is_destroyed), TEST(a_worker_that_crashed_while_idle_is_destroyed),
     TEST(a_worker_that_crashed_under_a_command_is_destroyed),
     TEST(a_worker_whose_command_timed_out_is_destroyed),
     TEST(an_idle_worker_that_does_not_answer_is_destroyed),
     TEST(a_worker_that_does_not_reset_is_destroyed), TEST(max_uses_recycles),
     TEST(a_created_sandbox_takes_a_warm_worker_and_never_returns_it));
