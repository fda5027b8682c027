// SPDX-License-Identifier: MIT
/* A command's output: streamed, captured, cut and saved. */
#include <glob.h>
#include <poll.h>
#include <sys/stat.h>

#include "areas.h"

#define LIMIT 1024
#define SAVED_MAX (256LL << 20)
#define EMOJI "\xf0\x9f\x99\x82"

/* Saved output goes to the workspace, which is removed after the test. */
static struct sbx_sandbox *limited_sandbox(void)
{
	setenv("TMPDIR", own(getcwd(NULL, 0), free), 1);
	return acquire(open_policy(text_of(OPEN_FS ", \"limits\": {\"output\": %d}", LIMIT)));
}

static void assert_event(struct sbx_process *process, enum sbx_event_kind kind, const char *data)
{
	struct sbx_event event = next_event(process);

	assert_int_equal(event.kind, kind);
	assert_string_equal(text_of("%.*s", (int)event.size, event.data ?: ""), data);
}

static void events_come_while_the_command_runs(void **state)
{
	struct sbx_process *process =
		spawn(any_sandbox(),
		      EXEC(SBX_EXEC_STREAM | SBX_EXEC_STDIN,
			   .shell = "echo out; read x; echo err >&2; read x; echo end; exit 3"));
	struct sbx_event event;

	assert_event(process, SBX_EVENT_STDOUT, "out\n");
	assert_ok(sbx_process_next(process, 5, &event, &err));
	assert_int_equal(event.kind, SBX_EVENT_NONE);
	assert_ok(sbx_process_write(process, "\n", 1, &err));
	assert_event(process, SBX_EVENT_STDERR, "err\n");
	assert_ok(sbx_process_write(process, "\n", 1, &err));
	assert_event(process, SBX_EVENT_STDOUT, "end\n");
	assert_event(process, SBX_EVENT_EXIT, "");
	assert_event(process, SBX_EVENT_EXIT, "");
	assert_int_equal(finish(process)->exit_code, 3);
}

static void a_timeout_is_an_event(void **state)
{
	struct sbx_process *process =
		spawn(any_sandbox(), EXEC(SBX_EXEC_STREAM, .shell = FOR_EVER, .timeout_ms = 20));

	assert_event(process, SBX_EVENT_TIMED_OUT, "");
	assert_true(finish(process)->timed_out);
}

/* As an event loop would: it waits on the descriptor alone. Returns the bytes of each stream. */
static void serve_by_descriptor(struct sbx_process *process, int fd, size_t sizes[2])
{
	struct sbx_event event = { SBX_EVENT_NONE };

	while (event.kind != SBX_EVENT_EXIT) {
		if (event.kind == SBX_EVENT_NONE)
			await_readable(fd);
		assert_ok(sbx_process_next(process, 0, &event, &err));
		sizes[event.kind == SBX_EVENT_STDERR] += event.size;
	}
}

static void the_descriptor_is_readable_only_when_there_is_work(void **state)
{
	enum {
		SIZE = 400000
	};
	struct sbx_process *process =
		spawn(limited_sandbox(),
		      EXEC(SBX_EXEC_STREAM | SBX_EXEC_STDIN, .shell = "tee /dev/stderr"));
	size_t sizes[2] = { 0 };
	int fd = -1;

	assert_ok(sbx_process_fd(process, &fd, &err));
	assert_int_equal(poll(&(struct pollfd){ fd, POLLIN }, 1, 0), 0);
	assert_ok(sbx_process_write(process, own(calloc(SIZE, 1), free), SIZE, &err));
	assert_ok(sbx_process_write(process, NULL, 0, &err));
	serve_by_descriptor(process, fd, sizes);
	assert_int_equal(sizes[0], SIZE);
	assert_int_equal(sizes[1], SIZE);
	assert_null(finish(process)->out->file);
}

static void output_at_the_limit_is_whole(void **state)
{
	struct sbx_result *result =
		run(limited_sandbox(), EXEC(.shell = text_of("printf %%%ds", LIMIT)));

	assert_int_equal(strlen(output_of(result)), LIMIT);
	assert_int_equal(result->out->total, LIMIT);
	assert_null(result->out->file);
}

static void assert_cut(const struct sbx_output *output, const char *whole, size_t kept)
{
	struct stat st;

	assert_int_equal(output->size, kept);
	assert_string_equal(output->data, text_of("%.*s", (int)kept, whole));
	assert_int_equal(output->total, strlen(whole));
	assert_non_null(output->file);
	assert_string_equal(read_file(output->file), whole);
	assert_return_code(stat(output->file, &st), errno);
	assert_int_equal(st.st_mode & 0777, 0600);
}

static void output_is_cut_between_characters_and_saved_whole(void **state)
{
	struct sbx_sandbox *sandbox = limited_sandbox();

	/* The limit falls after ROOM bytes of a character of four. */
	for (int room = 0; room <= 4; room++) {
		const char *whole = text_of("%*s" EMOJI "%70000s", LIMIT - room, "", "end");
		struct sbx_result *result =
			run(sandbox, EXEC(.shell = "tee /dev/stderr", .input = whole,
					  .input_size = strlen(whole)));
		struct json_object *json = json_of(own(sbx_result_json(result, true), free));

		assert_int_equal(result->exit_code, 0);
		assert_cut(result->out, whole, LIMIT - room % 4);
		assert_cut(result->err, whole, LIMIT - room % 4);
		assert_string_equal(field_text(json, "stdout"), result->out->data);
		assert_string_equal(field_text(json, "stdout_file"), result->out->file);
		assert_string_equal(field_text(json, "stderr_file"), result->err->file);
	}
}

static size_t count_saved_files(void)
{
	glob_t found = { 0 };
	size_t count = glob("sbx-output-*", 0, NULL, &found) ? 0 : found.gl_pathc;

	globfree(&found);
	return count;
}

static void a_saved_file_stays_only_if_a_result_names_it(void **state)
{
	struct sbx_sandbox *sandbox = limited_sandbox();
	struct sbx_process *process = spawn(sandbox, EXEC(.shell = "printf %5000s"));

	assert_int_equal(next_event(process).kind, SBX_EVENT_EXIT);
	dispose(process);
	assert_int_equal(count_saved_files(), 0);
	dispose(run(sandbox, EXEC(.shell = "printf %5000s")));
	assert_int_equal(count_saved_files(), 1);
}

static void output_that_cannot_be_saved_is_still_cut(void **state)
{
	struct sbx_sandbox *sandbox = limited_sandbox();
	struct sbx_result *result;

	setenv("TMPDIR", text_of("%s/absent", agent.folder), 1);
	result = run(sandbox, EXEC(.shell = "printf %5000s"));
	assert_int_equal(strlen(output_of(result)), LIMIT);
	assert_int_equal(result->out->total, 5000);
	assert_null(result->out->file);
}

static void a_child_that_was_left_neither_holds_the_result_nor_loses_its_output(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();

	assert_string_equal(shell(sandbox,
				  "mkfifo /tmp/go /tmp/done; echo first;"
				  "{ read x </tmp/go; printf %200000s; echo $? >/tmp/done; } &"),
			    "first\n");
	assert_string_equal(shell(sandbox, "echo >/tmp/go; cat /tmp/done"), "0\n");
}

AREA(output, TEST(events_come_while_the_command_runs), TEST(a_timeout_is_an_event),
     TEST(the_descriptor_is_readable_only_when_there_is_work), TEST(output_at_the_limit_is_whole),
     TEST(output_is_cut_between_characters_and_saved_whole),
     TEST(a_saved_file_stays_only_if_a_result_names_it),
     TEST(output_that_cannot_be_saved_is_still_cut),
     TEST(a_child_that_was_left_neither_holds_the_result_nor_loses_its_output));

static void the_saved_file_has_a_cap(void **state)
{
	struct sbx_result *result =
		run(limited_sandbox(),
		    EXEC(.shell = text_of("head -c %lld /dev/zero", SAVED_MAX + 5000)));
	struct stat st;

	output_of(result);
	assert_int_equal(result->out->total, SAVED_MAX + 5000);
	assert_return_code(stat(result->out->file, &st), errno);
	assert_int_equal(st.st_size, SAVED_MAX);
}

AREA(large_output, TEST(the_saved_file_has_a_cap));
