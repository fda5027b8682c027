// SPDX-License-Identifier: MIT
/* The pool's settings: those that are refused, the minimum and the idle time. */
#include <sys/wait.h>

#include "areas.h"

static void bad_settings_stop_the_agent(void **state)
{
	static const char *const examples[][2] = {
		{ "\"max_idle\": 0", "max_idle" },
		{ "\"max_workers\": 0", "max_workers" },
		{ "\"max_queue\": 0", "max_queue" },
		{ "\"max_uses\": 0", "max_uses" },
		{ "\"min_warm\": -1", "min_warm" },
		{ "\"min_warm\": 3, \"max_idle\": 2", "min_warm" },
		{ "\"idle_time\": \"soon\"", "idle_time" },
		{ "\"health_timeout\": 0", "health_timeout" },
		{ "\"max_idel\": 1", "max_idle" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		auto_buffer struct buffer log = { 0 };
		int status;

		configure_pool(examples[i][0]);
		agent_spawn(&agent);
		status = agent_await(&agent, &log);
		stop_agent();
		assert_int_equal(status, W_EXITCODE(1, 0));
		assert_contains(log.data, "sbxd.json");
		assert_contains(log.data, examples[i][1]);
		assert_int_equal(access(agent.socket, F_OK), -1);
	}
}

AREA(config, cmocka_unit_test(bad_settings_stop_the_agent));

static void use_three_at_once(struct sbx_policy *policy)
{
	struct sbx_sandbox *sandboxes[] = { acquire(policy), acquire(policy), acquire(policy) };

	for (size_t i = 0; i < ARRAY_SIZE(sandboxes); i++)
		dispose(sandboxes[i]);
}

static void idle_workers_are_reaped_down_to_the_minimum(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	pid_t kept;

	use_three_at_once(policy);
	assert_pool(.idle = 1, .spawned = 3, .killed_idle = 2);
	kept = only_worker();
	/* By the time that another bucket has been reaped, the idle time has passed again. */
	use_three_at_once(open_policy_in("..", NULL));
	assert_pool(.idle = 2, .spawned = 6, .killed_idle = 4);
	assert_true(process_exists(kept));
	shell(acquire(policy), ":");
	assert_int_equal(pool_state().reused, 1);
}

static void the_minimum_is_refilled_without_a_request(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();

	sbx_mark_dirty(sandbox);
	dispose(sandbox);
	assert_pool(.idle = 1, .spawned = 2, .killed_error = 1);
	assert_ok(sbx_pool_drain(client, NULL, &err));
	assert_pool(.spawned = 2, .killed_error = 1, .killed_idle = 1);
}

AREA(reaping, TEST(idle_workers_are_reaped_down_to_the_minimum),
     TEST(the_minimum_is_refilled_without_a_request));
