// SPDX-License-Identifier: MIT
/* Sandboxes that outlive their handles. */
#include "areas.h"

static void a_created_sandbox_outlives_its_handle_and_its_client(void **state)
{
	struct sbx_client *first = client;
	struct sbx_sandbox *sandbox;
	struct sbx_policy *policy;
	const char *id;

	client = connect_client();
	policy = open_policy(OPEN_FS ", \"env\": {\"set\": {\"FROM\": \"policy\"}}");
	sandbox = create(policy);
	id = text_of("%s", sbx_sandbox_id(sandbox));
	shell(sandbox, "echo kept >/tmp/file; sleep 1000 & echo $! >/tmp/pid");
	dispose(sandbox);
	dispose(policy);
	dispose(client);
	client = first;
	assert_string_equal(
		shell(attach(id), "kill -0 $(cat /tmp/pid) && cat /tmp/file; echo $FROM"),
		"kept\npolicy\n");
}

static void destroy_ends_all_that_runs(void **state)
{
	struct sbx_sandbox *sandbox = create(open_policy(OPEN_FS)), *late = NULL;
	struct sbx_process *process =
		spawn(sandbox, EXEC(SBX_EXEC_STREAM, .shell = "echo up; " FOR_EVER));
	const char *id = sbx_sandbox_id(sandbox);
	pid_t worker = (pid_t)field_number(listed(id), "pid");
	struct sbx_result *result = NULL;

	await_output(process, "up\n");
	assert_true(process_exists(worker));
	assert_ok(sbx_destroy(client, id, &err));
	assert_false(process_exists(worker));
	assert_null(listed(id));
	assert_error(sbx_process_wait(process, &result, &err), SBX_ERR_UNAVAILABLE, "has ended");
	assert_error(sbx_ping(sandbox, &err), SBX_ERR_UNAVAILABLE, "has ended");
	assert_error(sbx_attach(client, id, &late, &err), SBX_ERR_NOT_FOUND, id);
	assert_error(sbx_destroy(client, id, &err), SBX_ERR_NOT_FOUND, id);
}

static void a_name_serves_as_the_id(void **state)
{
	struct sbx_sandbox_opts opts = { sizeof(opts), .name = "named" };
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox = NULL, *other = NULL;

	assert_error(sbx_acquire(policy, &opts, &other, &err), SBX_ERR_INVALID, "name");
	assert_ok(sbx_create(policy, &opts, &sandbox, &err));
	assert_error(sbx_create(policy, &opts, &other, &err), SBX_ERR_CONFLICT, "named");
	assert_string_equal(sbx_sandbox_id(attach("named")), sbx_sandbox_id(sandbox));
	assert_ok(sbx_destroy(client, "named", &err));
	assert_null(listed(sbx_sandbox_id(sandbox)));
	sbx_release(sandbox);
}

static void following_a_job_gives_up_in_time_and_says_when_it_ends(void **state)
{
	struct sbx_sandbox *sandbox = create(open_policy(OPEN_FS));
	uint64_t job = 0, offset = 0;
	char *data = NULL;
	size_t size = 0;

	assert_ok(sbx_job_start(sandbox, EXEC(0, .shell = "echo up; " FOR_EVER), &job, &err));
	assert_ok(sbx_job_follow(sandbox, job, 1, -1, &offset, &data, &size, &err));
	assert_string_equal(own(data, free), "up\n");
	assert_error(sbx_job_follow(sandbox, job, 1, 0, &offset, &data, &size, &err),
		     SBX_ERR_TIMEOUT, "no more");
	assert_error(sbx_job_follow(sandbox, job, 3, -1, &offset, &data, &size, &err),
		     SBX_ERR_INVALID, "stream");
	assert_ok(sbx_job_kill(sandbox, job, SIGKILL, &err));
	assert_int_equal(sbx_job_follow(sandbox, job, 1, -1, &offset, &data, &size, &err), 1);
	assert_string_equal(own(data, free), "");
}

static void a_lifetime_ends_it(void **state)
{
	struct sbx_sandbox_opts opts = { sizeof(opts), .lifetime_ms = 100 };
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *lasting = create(policy), *brief = NULL;
	uint64_t began_us = clock_now_us();

	assert_error(sbx_acquire(policy, &opts, &brief, &err), SBX_ERR_INVALID, "lifetime");
	assert_ok(sbx_create(policy, &opts, &brief, &err));
	eventually(sbx_ping(brief, &err));
	assert_int_equal(err.code, SBX_ERR_UNAVAILABLE);
	/* The agent's timers follow a coarse clock. */
	assert_true(clock_now_us() - began_us > 80000);
	assert_null(listed(sbx_sandbox_id(brief)));
	sbx_release(brief);
	assert_ok(sbx_ping(lasting, &err));
}

static void the_list_has_usage_figures(void **state)
{
	struct sbx_sandbox *sandbox = create(open_policy(OPEN_FS ", \"name\": \"listed\""));
	struct json_object *entry = listed(sbx_sandbox_id(sandbox));
	double cpu_ms = 0;
	uint64_t commands = 1;

	assert_string_equal(field_text(entry, "policy"), "listed");
	assert_string_equal(field_text(entry, "workspace"), own(getcwd(NULL, 0), free));
	assert_int_equal(field_number(entry, "uid"), geteuid());
	assert_true(field_flag(entry, "created"));
	assert_int_equal(count_processes(sandbox), 0);
	shell(sandbox, "sleep 1000 & sleep 1000 &");
	for (; cpu_ms < 40; commands++)
		cpu_ms += run(sandbox,
			      EXEC(.shell = "i=0; while [ $((i += 1)) -lt 3000 ]; do :; done"))
				  ->cpu_ms;
	entry = listed(sbx_sandbox_id(sandbox));
	assert_int_equal(field_number(entry, "commands"), commands);
	assert_int_equal(field_number(entry, "processes"), 2);
	assert_true(field_number(entry, "cpu_ms") >= 20);
	assert_true(field_number(entry, "memory") > 0);
}

static void get_env_gives_what_a_command_gets(void **state)
{
	struct sbx_sandbox *sandbox =
		create(open_policy(OPEN_FS ", \"env\": {\"set\": {\"AB\": \"c=d\"}}"));
	char *value = NULL;

	setenv("SBX_TEST_SECRET", "fake", 1);
	assert_ok(sbx_get_env(sandbox, "AB", &value, &err));
	assert_string_equal(own(value, free), "c=d");
	assert_error(sbx_get_env(sandbox, "A", &value, &err), SBX_ERR_NOT_FOUND, "A is not set");
	assert_error(sbx_get_env(sandbox, "AB=c", &value, &err), SBX_ERR_NOT_FOUND, "AB=c");
	assert_error(sbx_get_env(sandbox, "SBX_TEST_SECRET", &value, &err), SBX_ERR_NOT_FOUND, "");
	assert_string_equal(shell(sandbox, "echo $AB ${SBX_TEST_SECRET-unset}"), "c=d unset\n");
}

static void shutdown_ends_it_from_within(void **state)
{
	struct sbx_sandbox *sandbox = create(open_policy(OPEN_FS));

	assert_ok(sbx_ping(sandbox, &err));
	assert_ok(sbx_shutdown(sandbox, &err));
	assert_error(sbx_ping(sandbox, &err), SBX_ERR_UNAVAILABLE, "has ended");
	eventually(!listed(sbx_sandbox_id(sandbox)));
}

AREA(created, TEST(a_created_sandbox_outlives_its_handle_and_its_client),
     TEST(destroy_ends_all_that_runs), TEST(a_name_serves_as_the_id),
     TEST(following_a_job_gives_up_in_time_and_says_when_it_ends), TEST(a_lifetime_ends_it),
     TEST(the_list_has_usage_figures), TEST(get_env_gives_what_a_command_gets),
     TEST(shutdown_ends_it_from_within));
