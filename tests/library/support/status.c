// SPDX-License-Identifier: MIT
#include "status.h"

static struct pool_state at_start;

struct json_object *pool_status(void)
{
	auto_free char *text = NULL;

	assert_ok(sbx_pool_status(client, &text, &err));
	return json_of(text);
}

static int count(struct json_object *object, const char *key)
{
	assert_non_null(field_get(object, key, json_type_int));
	return (int)field_number(object, key);
}

struct pool_state pool_state(void)
{
	struct json_object *status = pool_status();
	struct json_object *buckets = field_get(status, "per_bucket", json_type_array);
	struct pool_state state = {
		.idle = count(status, "idle"),
		.waiting = count(status, "waiting"),
		.spawned = count(status, "spawned") - at_start.spawned,
		.reused = count(status, "reused") - at_start.reused,
		.killed_max_uses = count(status, "killed_max_uses") - at_start.killed_max_uses,
		.killed_idle = count(status, "killed_idle") - at_start.killed_idle,
		.killed_error = count(status, "killed_error") - at_start.killed_error,
	};

	assert_int_equal(count(status, "buckets"), json_object_array_length(buckets));
	for (size_t i = 0; i < json_object_array_length(buckets); i++)
		state.leased += count(json_object_array_get_idx(buckets, i), "leased");
	state.unsettled = count(status, "workers") - state.idle - state.leased;
	dispose(status);
	return state;
}

static bool drain_is_complete(void)
{
	assert_ok(sbx_pool_drain(client, NULL, &err));
	return !count(pool_status(), "workers");
}

void pool_begin_test(void)
{
	eventually(drain_is_complete());
	at_start = (struct pool_state){ 0 };
	at_start = pool_state();
}

struct json_object *pool_bucket(size_t index)
{
	return json_object_array_get_idx(field_get(pool_status(), "per_bucket", json_type_array),
					 index);
}

pid_t only_worker(void)
{
	struct json_object *pids = field_get(pool_bucket(0), "pids", json_type_array);
	pid_t pid;

	assert_null(pool_bucket(1));
	assert_non_null(pids);
	assert_int_equal(json_object_array_length(pids), 1);
	pid = json_object_get_int(json_object_array_get_idx(pids, 0));
	assert_true(pid > 1);
	return pid;
}

static const char *describe(struct pool_state state)
{
	return text_of("idle %d, leased %d, waiting %d, unsettled %d, spawned %d, reused %d, "
		       "killed_max_uses %d, killed_idle %d, killed_error %d",
		       state.idle, state.leased, state.waiting, state.unsettled, state.spawned,
		       state.reused, state.killed_max_uses, state.killed_idle, state.killed_error);
}

void check_pool(struct pool_state wanted, const char *file, int line)
{
	uint64_t since_us = clock_now_us();
	struct pool_state state;

	do
		state = pool_state();
	while (memcmp(&state, &wanted, sizeof(state)) != 0 && keep_waiting(since_us));
	_assert_string_equal(describe(state), describe(wanted), file, line);
}
