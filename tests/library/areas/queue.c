// SPDX-License-Identifier: MIT
/* A full pool, clients that die, and the pool's end. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "areas.h"

/* A thread that runs jobs, each in a sandbox of its own. It stops at its first failure. */
struct caller {
	pthread_t thread;
	struct sbx_policy *policy;
	int jobs_left;
	atomic_bool done;
	bool joined;
	int ret;
	struct sbx_error err;
};

static void *call(void *context)
{
	struct caller *caller = context;

	while (!caller->ret && caller->jobs_left--) {
		struct sbx_sandbox *sandbox = NULL;
		struct sbx_result *result = NULL;

		caller->ret = sbx_acquire(caller->policy, NULL, &sandbox, &caller->err) ?:
			      sbx_run(sandbox, EXEC(.shell = ":"), &result, &caller->err) ?:
			      result->exit_code;
		sbx_result_free(result);
		sbx_release(sandbox);
	}
	caller->done = true;
	return NULL;
}

static int join(struct caller *caller)
{
	if (!caller->joined)
		pthread_join(caller->thread, NULL);
	caller->joined = true;
	err = caller->err;
	return caller->ret;
}

static void release_caller(void *caller)
{
	join(caller);
	free(caller);
}

static struct caller *start_caller(struct sbx_policy *policy, int jobs)
{
	struct caller *caller = malloc(sizeof(*caller));

	if (!caller)
		abort();
	*caller = (struct caller){ .policy = policy, .jobs_left = jobs };
	assert_int_equal(pthread_create(&caller->thread, NULL, call, caller), 0);
	return own(caller, release_caller);
}

/* Returns one of the leases. */
static struct sbx_sandbox *fill_pool(struct sbx_policy *policy)
{
	for (int i = 1; i < MAX_WORKERS; i++)
		acquire(policy);
	return acquire(policy);
}

static void a_burst_never_exceeds_the_cap(void **state)
{
	struct sbx_policy *policies[] = { open_policy(OPEN_FS), open_policy_in("..", NULL) };
	const char *children = text_of("/proc/%d/task/%d/children", agent.pid, agent.pid);
	struct caller *callers[MAX_QUEUE];

	for (int i = 0; i < MAX_QUEUE; i++)
		callers[i] = start_caller(policies[i % 2], in_guest() ? 2 : 10);
	for (int i = 0; i < MAX_QUEUE; i++) {
		for (uint64_t since_us = clock_now_us(); !callers[i]->done;) {
			int processes = 0;

			assert_in_range(field_number(pool_status(), "workers"), 0, MAX_WORKERS);
			for (const char *at = read_file(children); (at = strchr(at, ' ')); at++)
				processes++;
			/* And the prefork. */
			assert_in_range(processes, 0, MAX_WORKERS + 1);
			assert_true(keep_waiting(since_us));
		}
		assert_ok(join(callers[i]));
	}
	assert_int_equal(pool_state().killed_error, 0);
}

static void the_queue_is_bounded_and_served(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *held = fill_pool(policy), *refused = NULL;
	struct caller *callers[MAX_QUEUE];

	for (int i = 0; i < MAX_QUEUE; i++)
		callers[i] = start_caller(policy, 1);
	assert_pool(.leased = MAX_WORKERS, .waiting = MAX_QUEUE, .spawned = MAX_WORKERS);
	assert_error(sbx_acquire(policy, NULL, &refused, &err), SBX_ERR_LIMIT, "pool.max_queue");
	dispose(held);
	for (int i = 0; i < MAX_QUEUE; i++)
		assert_ok(join(callers[i]));
}

static void a_wait_has_a_deadline(void **state)
{
	struct sbx_sandbox_opts opts = { sizeof(opts), .ready_timeout_ms = 50 };
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *held = fill_pool(policy), *late = NULL;

	assert_error(sbx_acquire(policy, &opts, &late, &err), SBX_ERR_TIMEOUT, "in time");
	assert_contains(err.hint, "pool.max_workers");
	assert_error(sbx_create(policy, &opts, &late, &err), SBX_ERR_TIMEOUT, "in time");
	assert_null(late);
	assert_pool(.leased = MAX_WORKERS, .spawned = MAX_WORKERS);
	dispose(held);
	shell(acquire(policy), ":");
}

static void an_idle_worker_makes_room_for_another_bucket(void **state)
{
	dispose(fill_pool(open_policy(OPEN_FS)));
	shell(acquire(open_policy_in("..", NULL)), ":");
	assert_pool(.leased = MAX_WORKERS, .spawned = MAX_WORKERS + 1, .killed_idle = 1);
}

/* The workspace goes after the client has seen it, while the request waits. */
static void a_worker_whose_workspace_cannot_be_set_up_is_destroyed(void **state)
{
	struct sbx_sandbox *held = fill_pool(open_policy(OPEN_FS));
	const char *workspace = folder_in_tmp();
	struct sbx_policy *policy = open_policy_in(workspace, NULL);
	struct caller *caller = start_caller(policy, 1);

	assert_pool(.leased = MAX_WORKERS, .waiting = 1, .spawned = MAX_WORKERS);
	assert_return_code(rmdir(workspace), errno);
	dispose(held);
	assert_true(join(caller) < 0);
	assert_contains(err.message, workspace);
	assert_pool(.leased = MAX_WORKERS - 1, .spawned = MAX_WORKERS + 1, .killed_idle = 1,
		    .killed_error = 1);
	assert_return_code(mkdir(workspace, 0755), errno);
	shell(acquire(policy), ": >made");
	assert_return_code(access(text_of("%s/made", workspace), F_OK), errno);
}

static void run_for_ever(void *out)
{
	int stdio[] = { SBX_STDIO_DEFAULT, *(int *)out, SBX_STDIO_DEFAULT };

	run(acquire(open_policy(NULL)),
	    EXEC(.shell = "setsid sleep 1000 & printf x; " FOR_EVER, .stdio = stdio));
}

static void kill_client(pid_t pid)
{
	assert_return_code(kill(pid, SIGKILL), errno);
	assert_int_equal(waitpid(pid, NULL, 0), pid);
}

static void a_client_that_dies_leaks_nothing(void **state)
{
	size_t descriptors = count_descriptors(agent.pid);
	int ends[2];
	pid_t pid;
	char byte;

	write_policy(OPEN_FS);
	assert_return_code(pipe2(ends, O_CLOEXEC), errno);
	pid = fork_client(NULL, run_for_ever, &ends[1]);
	close(ends[1]);
	assert_int_equal(read(ends[0], &byte, 1), 1);
	kill_client(pid);
	/* The pipe ends with the last of the sandbox's processes. */
	assert_int_equal(read(ends[0], &byte, 1), 0);
	close(ends[0]);
	assert_pool(.idle = 1, .spawned = 1);
	assert_ok(sbx_pool_drain(client, NULL, &err));
	eventually(count_descriptors(agent.pid) <= descriptors);
}

static void a_client_that_dies_in_the_queue_gives_up_its_place(void **state)
{
	struct sbx_sandbox *held = fill_pool(open_policy(OPEN_FS));
	pid_t pid = fork_client(NULL, run_for_ever, &(int){ SBX_STDIO_DEFAULT });

	assert_pool(.leased = MAX_WORKERS, .waiting = 1, .spawned = MAX_WORKERS);
	kill_client(pid);
	assert_pool(.leased = MAX_WORKERS, .spawned = MAX_WORKERS);
	dispose(held);
	assert_pool(.idle = 1, .leased = MAX_WORKERS - 1, .spawned = MAX_WORKERS);
}

AREA(queue, TEST(a_burst_never_exceeds_the_cap), TEST(the_queue_is_bounded_and_served),
     TEST(a_wait_has_a_deadline), TEST(an_idle_worker_makes_room_for_another_bucket),
     TEST(a_worker_whose_workspace_cannot_be_set_up_is_destroyed),
     TEST(a_client_that_dies_leaks_nothing),
     TEST(a_client_that_dies_in_the_queue_gives_up_its_place));

static void shutdown_ends_idle_workers_and_a_client_that_outlives_it_leaks_nothing(void **state)
{
	struct sbx_connect_opts opts = { sizeof(opts), .socket = agent.socket };
	/* Less the client's connection and the agent's log. */
	size_t descriptors = count_descriptors(getpid()) - 2;
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *leased = acquire(policy), *idle = acquire(policy), *late = NULL;
	struct sbx_process *process =
		spawn(leased, EXEC(SBX_EXEC_STDIN, .shell = "read line; echo $line"));
	pid_t running = (pid_t)field_number(listed(sbx_sandbox_id(leased)), "pid");
	struct json_object *pids = field_get(pool_bucket(0), "pids", json_type_array);
	struct sbx_client *another = NULL;
	struct sbx_result *result = NULL;

	dispose(idle);
	assert_pool(.idle = 1, .leased = 1, .spawned = 2);
	assert_int_equal(stop_agent(), 0);
	for (size_t i = 0; i < 2; i++) {
		pid_t pid = json_object_get_int(json_object_array_get_idx(pids, i));

		assert_int_equal(process_exists(pid), pid == running);
	}
	assert_error(sbx_acquire(policy, NULL, &late, &err), SBX_ERR_UNAVAILABLE, "the agent");
	assert_error(sbx_pool_warm(policy, 1, NULL, &err), SBX_ERR_UNAVAILABLE, "the agent");
	assert_error(sbx_connect(&opts, &another, &err), SBX_ERR_UNAVAILABLE, agent.socket);
	assert_ok(sbx_process_write(process, "on\n", 3, &err));
	assert_ok(sbx_process_wait(process, &result, &err));
	assert_string_equal(result->out->data, "on\n");
	sbx_result_free(result);
	dispose_all();
	eventually(!process_exists(running));
	assert_int_equal(count_descriptors(getpid()), descriptors);
}

static void shutdown_refuses_what_waits(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct caller *caller;

	fill_pool(policy);
	caller = start_caller(policy, 1);
	eventually(pool_state().waiting == 1);
	assert_int_equal(stop_agent(), 0);
	assert_error(join(caller), SBX_ERR_UNAVAILABLE, "shutting down");
}

/* Each of these stops its agent. */
AREA(shutdown, TEST(shutdown_ends_idle_workers_and_a_client_that_outlives_it_leaks_nothing));
AREA(full_shutdown, TEST(shutdown_refuses_what_waits));
