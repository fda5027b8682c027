// SPDX-License-Identifier: MIT
/* Background commands. */
#include <poll.h>

#include "areas.h"

#define KEPT (1U << 20)
#define JOBS_MAX 64

static const char *output_from(struct sbx_sandbox *sandbox, uint64_t job, int stream,
			       uint64_t *offset)
{
	char *data = NULL;
	size_t size = 0;

	assert_ok(sbx_job_output(sandbox, job, stream, offset, &data, &size, &err));
	own(data, free);
	assert_int_equal(strlen(data), size);
	return data;
}

static struct json_object *list_jobs(struct sbx_sandbox *sandbox)
{
	char *text = NULL;

	assert_ok(sbx_job_list(sandbox, &text, &err));
	return json_of(own(text, free));
}

static void a_job_is_started_read_listed_and_awaited(void **state)
{
	struct sbx_sandbox *first = create(open_policy(OPEN_FS));
	struct sbx_sandbox *sandbox = attach(sbx_sandbox_id(first));
	struct sbx_result *result = NULL;
	struct json_object *entry;
	uint64_t job, offset = 0;

	shell(first, "mkfifo /tmp/go");
	job = start_job(first, EXEC(.shell = "echo one; read x <go; cat; echo $A >&2; exit 5",
				    .cwd = "/tmp", .env = WORDS("A=three"), .input = "two\n",
				    .input_size = 4));
	dispose(first);
	eventually(!strcmp(output_from(sandbox, job, 1, &offset), "one\n"));
	assert_error(sbx_job_wait(sandbox, job, 0, &result, &err), SBX_ERR_TIMEOUT, "still runs");
	assert_error(sbx_job_wait(sandbox, job, 5, &result, &err), SBX_ERR_TIMEOUT, "still runs");
	entry = json_object_array_get_idx(list_jobs(sandbox), 0);
	assert_int_equal(field_number(entry, "job"), job);
	assert_true(field_flag(entry, "running"));
	assert_contains(field_text(entry, "command"), "echo one");

	shell(sandbox, "echo >/tmp/go");
	result = finish_job(sandbox, job);
	assert_int_equal(result->exit_code, 5);
	assert_string_equal(result->out->data, "one\ntwo\n");
	assert_string_equal(result->err->data, "three\n");
	assert_string_equal(output_from(sandbox, job, 1, &offset), "two\n");
	assert_string_equal(output_from(sandbox, job, 1, &offset), "");
	entry = json_object_array_get_idx(list_jobs(sandbox), 0);
	assert_false(field_flag(entry, "running"));
	assert_int_equal(field_number(entry, "exit_code"), 5);
	assert_ok(sbx_job_wait(sandbox, job, 0, &result, &err));
	assert_int_equal(result->exit_code, 5);
	sbx_result_free(result);
}

static void only_its_own_timeout_limits_a_job(void **state)
{
	struct sbx_sandbox *sandbox =
		create(open_policy(OPEN_FS ", \"limits\": {\"timeout\": \"10ms\"}"));
	uint64_t endless = start_job(sandbox, EXEC(.shell = FOR_EVER));
	uint64_t limited = start_job(sandbox, EXEC(.shell = FOR_EVER, .timeout_ms = 100));
	struct sbx_result *result = finish_job(sandbox, limited);

	assert_true(result->timed_out);
	assert_true(result->elapsed_ms > 50);
	assert_error(sbx_job_wait(sandbox, endless, 0, &result, &err), SBX_ERR_TIMEOUT,
		     "still runs");
}

static void kill_ends_the_whole_tree(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();
	uint64_t polite = start_job(sandbox, EXEC(.shell = FOR_EVER));
	uint64_t tree = start_job(sandbox, EXEC(.shell = "setsid sleep 1000 & " FOR_EVER));
	uint64_t parted = start_job(sandbox, EXEC(.shell = "setsid sleep 1000 &"));

	output_of(finish_job(sandbox, parted));
	eventually(count_processes(sandbox) == 4);
	assert_ok(sbx_job_kill(sandbox, tree, SIGKILL, &err));
	assert_int_equal(finish_job(sandbox, tree)->signal, SIGKILL);
	eventually(count_processes(sandbox) == 2);
	assert_ok(sbx_job_kill(sandbox, parted, SIGKILL, &err));
	eventually(count_processes(sandbox) == 1);
	assert_ok(sbx_job_kill(sandbox, polite, SIGTERM, &err));
	assert_int_equal(finish_job(sandbox, polite)->signal, SIGTERM);
}

static void release_feed(void *feed)
{
	sbx_feed_free(feed);
}

static struct json_object *next_record(struct sbx_feed *feed, const char *kind, uint64_t job)
{
	const char *text = NULL;
	struct json_object *record;

	assert_ok(sbx_feed_next(feed, 0, &text, &err));
	if (!text) {
		await_readable(sbx_feed_fd(feed));
		assert_ok(sbx_feed_next(feed, 0, &text, &err));
	}
	assert_non_null(text);
	record = json_of(text);
	assert_string_equal(field_text(record, "kind"), kind);
	assert_int_equal(field_number(record, "job"), job);
	return record;
}

static void starts_and_ends_are_events(void **state)
{
	struct sbx_sandbox *sandbox = create(open_policy(OPEN_FS));
	struct sbx_feed *feed = NULL;
	const char *text = "";
	uint64_t job;

	assert_ok(sbx_job_watch(sandbox, &feed, &err));
	own(feed, release_feed);
	assert_int_equal(poll(&(struct pollfd){ sbx_feed_fd(feed), POLLIN }, 1, 0), 0);
	assert_ok(sbx_feed_next(feed, 5, &text, &err));
	assert_null(text);
	job = start_job(sandbox, EXEC(.shell = "exit 4"));
	next_record(feed, "started", job);
	assert_int_equal(field_number(next_record(feed, "exit", job), "exit_code"), 4);
	assert_ok(sbx_destroy(client, sbx_sandbox_id(sandbox), &err));
	assert_error(sbx_feed_next(feed, -1, &text, &err), SBX_ERR_UNAVAILABLE, "has ended");
}

static void the_end_of_long_output_is_kept(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();
	uint64_t job = start_job(sandbox, EXEC(.shell = "printf %2500000s end"));
	struct sbx_result *result = finish_job(sandbox, job);
	uint64_t offset = 0;

	assert_int_equal(result->out->total, 2500000);
	assert_int_equal(result->out->size, KEPT);
	assert_string_equal(output_from(sandbox, job, 1, &offset) + KEPT - 4, " end");
	assert_int_equal(offset, 2500000);
}

static void kept_output_starts_between_characters(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();
	const char *script = text_of("printf 'a\xe2\x82\xac%%%us'", KEPT - 2);
	struct sbx_result *result = finish_job(sandbox, start_job(sandbox, EXEC(.shell = script)));

	assert_int_equal(result->out->size, KEPT - 2);
	assert_int_equal(strspn(result->out->data, " "), KEPT - 2);
}

static void running_jobs_are_capped_and_ended_ones_make_room(void **state)
{
	const struct sbx_exec_opts *opts = EXEC(.argv = WORDS("/bin/sleep", "1000"));
	struct sbx_sandbox *sandbox = any_sandbox();
	uint64_t first = start_job(sandbox, opts), job = 0;

	for (int i = 1; i < JOBS_MAX; i++)
		start_job(sandbox, opts);
	assert_error(sbx_job_start(sandbox, opts, &job, &err), SBX_ERR_LIMIT, "64");
	assert_ok(sbx_job_kill(sandbox, first, SIGKILL, &err));
	finish_job(sandbox, first);
	assert_int_equal(start_job(sandbox, opts), first + JOBS_MAX);
	assert_int_equal(json_object_array_length(list_jobs(sandbox)), JOBS_MAX);
}

static void bad_requests_leave_the_job_alone(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();
	uint64_t job = start_job(sandbox, EXEC(.shell = FOR_EVER)), offset = 0;
	struct sbx_result *result = NULL;
	char *data = NULL;
	size_t size = 0;

	assert_error(sbx_job_wait(sandbox, 99, -1, &result, &err), SBX_ERR_NOT_FOUND, "99");
	assert_error(sbx_job_kill(sandbox, 99, SIGKILL, &err), SBX_ERR_NOT_FOUND, "99");
	assert_error(sbx_job_output(sandbox, 99, 1, &offset, &data, &size, &err), SBX_ERR_NOT_FOUND,
		     "99");
	assert_error(sbx_job_output(sandbox, job, 3, &offset, &data, &size, &err), SBX_ERR_INVALID,
		     "1 or 2");
	assert_error(sbx_job_kill(sandbox, job, NSIG, &err), SBX_ERR_INVALID, "no signal");
	assert_error(sbx_job_kill(sandbox, job, -1, &err), SBX_ERR_INVALID, "no signal -1");
	assert_error(sbx_job_kill(sandbox, job, 0, &err), SBX_ERR_INVALID, "no signal 0");
	assert_error(sbx_job_start(sandbox, EXEC(SBX_EXEC_PTY, .shell = ":"), &job, &err),
		     SBX_ERR_INVALID, "flag");
	assert_error(sbx_job_wait(sandbox, job, 0, &result, &err), SBX_ERR_TIMEOUT, "still runs");
}

AREA(jobs, TEST(a_job_is_started_read_listed_and_awaited), TEST(only_its_own_timeout_limits_a_job),
     TEST(kill_ends_the_whole_tree), TEST(starts_and_ends_are_events),
     TEST(the_end_of_long_output_is_kept), TEST(kept_output_starts_between_characters),
     TEST(bad_requests_leave_the_job_alone));
AREA(many_jobs, TEST(running_jobs_are_capped_and_ended_ones_make_room));
