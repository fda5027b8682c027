// SPDX-License-Identifier: MIT
/* Foreground commands: what they get, and how they end. */
#include <fcntl.h>
#include <sys/stat.h>

#include "areas.h"

static void argv_is_literal_and_a_shell_line_is_not(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();
	struct sbx_result *result =
		run(sandbox, EXEC(.argv = WORDS("printf", "[%s]", "$A *", "", "\xff\n\"")));

	assert_string_equal(output_of(result), "[$A *][][\xff\n\"]");
	result = run(sandbox, EXEC(.shell = "echo $((1 + 2)); echo wrong >&2; exit 7"));
	assert_int_equal(result->exit_code, 7);
	assert_string_equal(result->out->data, "3\n");
	assert_string_equal(result->err->data, "wrong\n");
	assert_null(result->error);
	assert_null(result->limits_hit[0]);
	assert_true(result->elapsed_ms > 0 && result->memory_peak > 0);
	assert_error(sbx_run(sandbox, NULL, &result, &err), SBX_ERR_INVALID, "argv");
	assert_error(sbx_run(sandbox, EXEC(.argv = WORDS(NULL)), &result, &err), SBX_ERR_INVALID,
		     "argv");
	assert_error(sbx_run(sandbox, EXEC(.argv = WORDS("true"), .shell = ":"), &result, &err),
		     SBX_ERR_INVALID, "argv");
}

static void arguments_may_be_larger_than_a_frame(void **state)
{
	const char *word = text_of("%100000s", "");
	const char *argv[16] = { "sh", "-c", "echo $# ${#1}", "sh" };

	for (int i = 4; i < 15; i++)
		argv[i] = word;
	assert_string_equal(output_of(run(any_sandbox(), EXEC(.argv = argv))), "11 100000\n");
}

static void a_command_that_cannot_start_is_a_result(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();
	struct sbx_result *result = run(sandbox, EXEC(.argv = WORDS("no-such-program")));

	assert_int_equal(result->exit_code, 127);
	assert_contains(result->error, "no-such-program");
	write_file("text", ":");
	result = run(sandbox, EXEC(.argv = WORDS("./text")));
	assert_int_equal(result->exit_code, 126);
	assert_contains(result->error, "Permission denied");
	result = run(sandbox, EXEC(.shell = ":", .cwd = "absent"));
	assert_int_equal(result->exit_code, 125);
	assert_contains(result->error, "absent");
}

static void environment_and_folder_last_for_one_call(void **state)
{
	static const char look[] = "echo \"${A-unset}|${B-unset}|${PWD##*/}\"";
	struct sbx_sandbox *sandbox =
		acquire(open_policy(OPEN_FS ", \"env\": {\"set\": {\"A\": \"0\"}}"));

	assert_return_code(mkdir("sub", 0755), errno);
	assert_string_equal(output_of(run(sandbox, EXEC(.shell = look, .env = WORDS("A=1=2", "B="),
							.cwd = "sub"))),
			    "1=2||sub\n");
	assert_string_equal(output_of(run(sandbox, EXEC(.shell = look, .cwd = "/usr"))),
			    "0|unset|usr\n");
	assert_string_equal(shell(sandbox, look), "0|unset|work\n");
}

static void bad_variable_names_are_refused(void **state)
{
	static const char *const bad[] = { "", "NAME", "=value", "A B=c", "1A=b", "A;B=c" };
	struct sbx_sandbox *sandbox = any_sandbox();
	struct sbx_result *result = NULL;
	uint64_t job = 0;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		const struct sbx_exec_opts *opts =
			EXEC(.shell = ": >ran", .env = WORDS("A=1", bad[i]));

		assert_error(sbx_run(sandbox, opts, &result, &err), SBX_ERR_INVALID, bad[i]);
		assert_error(sbx_job_start(sandbox, opts, &job, &err), SBX_ERR_INVALID, bad[i]);
	}
	assert_int_equal(access("ran", F_OK), -1);
	shell(sandbox, ":");
}

static void input_is_binary_and_may_exceed_a_pipe(void **state)
{
	enum {
		SIZE = 300000
	};
	struct sbx_sandbox *sandbox = any_sandbox();
	char *input = own(malloc(SIZE), free);
	struct sbx_result *result;

	for (size_t i = 0; i < SIZE; i++)
		input[i] = (char)(i % 251);
	result = run(sandbox, EXEC(.argv = WORDS("cat"), .input = input, .input_size = SIZE));
	assert_int_equal(result->out->size, SIZE);
	assert_memory_equal(output_of(result), input, SIZE);
	assert_string_equal(shell(sandbox, "cat"), "");
	/* Input that nobody reads neither blocks nor raises SIGPIPE. */
	output_of(run(sandbox, EXEC(.shell = "exec <&-", .input = input, .input_size = SIZE)));
}

static void stdin_can_stay_open(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();
	struct sbx_process *process =
		spawn(sandbox, EXEC(SBX_EXEC_STREAM | SBX_EXEC_STDIN, .argv = WORDS("cat"),
				    .input = "one", .input_size = 3));

	await_output(process, "one");
	assert_ok(sbx_process_write(process, "two", 3, &err));
	await_output(process, "two");
	assert_ok(sbx_process_write(process, NULL, 0, &err));
	assert_error(sbx_process_write(process, "x", 1, &err), SBX_ERR_INVALID, "not open");
	output_of(finish(process));

	process = spawn(sandbox, EXEC(SBX_EXEC_STDIN, .shell = FOR_EVER));
	assert_error(sbx_process_write(process, own(calloc(65, 1 << 20), free), 65 << 20, &err),
		     SBX_ERR_LIMIT, "64 MiB");
}

static void descriptors_can_be_given(void **state)
{
	auto_close int file = open("out", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
	auto_close int folder = open(".", O_RDONLY | O_CLOEXEC);
	int stdio[] = { SBX_STDIO_CLOSED, file, SBX_STDIO_DEFAULT };
	const struct sbx_exec_opts *opts =
		EXEC(.shell = "[ -e /proc/$$/fd/0 ] || echo closed; echo e >&2", .stdio = stdio);
	struct sbx_sandbox *sandbox = any_sandbox();
	struct sbx_result *result = run(sandbox, opts);

	assert_string_equal(output_of(result), "");
	assert_string_equal(result->err->data, "e\n");
	assert_string_equal(read_file("out"), "closed\n");
	stdio[0] = folder;
	assert_error(sbx_run(sandbox, opts, &result, &err), SBX_ERR_INVALID, "folder");
	stdio[0] = 1000;
	assert_error(sbx_run(sandbox, opts, &result, &err), SBX_ERR_IO, "Bad file descriptor");
	assert_string_equal(shell(sandbox, "cd /proc/$$/fd; for n in 3 4 5 6 7 8 9; do "
					   "[ ! -e $n ] || echo $n; done"),
			    "");
}

static void a_timeout_kills_its_own_tree_and_nothing_else(void **state)
{
	struct sbx_sandbox *sandbox = create(open_policy(OPEN_FS));
	struct sbx_result *result;

	shell(sandbox, "sleep 1000 & echo $! >/tmp/bystander");
	result = run(sandbox, EXEC(.shell = "trap '' TERM; setsid sleep 1000 & " FOR_EVER,
				   .timeout_ms = 200));
	assert_true(result->timed_out);
	assert_int_equal(result->exit_code, 124);
	assert_string_equal(result->limits_hit[0], "timeout");
	eventually(count_processes(sandbox) == 1);
	shell(sandbox, "kill $(cat /tmp/bystander)");
}

static void the_shorter_timeout_holds(void **state)
{
	struct sbx_sandbox *sandbox =
		acquire(open_policy(OPEN_FS ", \"limits\": {\"timeout\": \"20ms\"}"));

	assert_true(run(sandbox, EXEC(.shell = FOR_EVER))->timed_out);
	assert_true(run(sandbox, EXEC(.shell = FOR_EVER, .timeout_ms = 1000000))->timed_out);
	sandbox = acquire(open_policy(OPEN_FS ", \"limits\": {\"timeout\": \"1h\"}"));
	assert_true(run(sandbox, EXEC(.shell = FOR_EVER, .timeout_ms = 20))->timed_out);
	assert_false(run(any_sandbox(), EXEC(.shell = "sleep 0.02", .timeout_ms = UINT64_MAX))
			     ->timed_out);
}

static void several_run_at_once(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();
	struct sbx_process *processes[8];

	for (size_t i = 0; i < ARRAY_SIZE(processes); i++)
		processes[i] = spawn(sandbox,
				     EXEC(SBX_EXEC_STDIN, .shell = text_of("read x; echo %zu", i)));
	eventually(count_processes(sandbox) == ARRAY_SIZE(processes));
	for (size_t i = ARRAY_SIZE(processes); i--;) {
		assert_ok(sbx_process_write(processes[i], NULL, 0, &err));
		assert_string_equal(output_of(finish(processes[i])), text_of("%zu\n", i));
	}
}

static void signals_reach_the_command(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();
	struct sbx_process *process =
		spawn(sandbox, EXEC(SBX_EXEC_STREAM | SBX_EXEC_STDIN,
				    .shell = "trap 'exit 9' USR1; echo up; while :; do :; done"));
	struct sbx_result *result;

	await_output(process, "up\n");
	assert_error(sbx_process_signal(process, NSIG, false, &err), SBX_ERR_INVALID, "no signal");
	assert_ok(sbx_process_signal(process, SIGUSR1, false, &err));
	assert_int_equal(finish(process)->exit_code, 9);
	assert_error(sbx_process_wait(process, &result, &err), SBX_ERR_INVALID, "already");
	assert_ok(sbx_process_signal(process, SIGTERM, true, &err));

	process = spawn(sandbox, EXEC(.shell = FOR_EVER));
	assert_ok(sbx_process_signal(process, SIGTERM, true, &err));
	result = finish(process);
	assert_int_equal(result->signal, SIGTERM);
	assert_int_equal(result->exit_code, 128 + SIGTERM);
}

static void freeing_a_process_kills_its_tree(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();
	struct sbx_process *process = spawn(
		sandbox, EXEC(SBX_EXEC_STREAM, .shell = "setsid sleep 1000 & echo up; " FOR_EVER));

	await_output(process, "up\n");
	assert_int_equal(count_processes(sandbox), 2);
	dispose(process);
	eventually(!count_processes(sandbox));
}

static void a_last_command_takes_all_others_with_it(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();

	shell(sandbox, "sleep 1000 &");
	assert_int_equal(count_processes(sandbox), 1);
	output_of(run(sandbox, EXEC(SBX_EXEC_LAST, .shell = "setsid sleep 1000 &")));
	assert_int_equal(count_processes(sandbox), 0);
}

AREA(commands, TEST(argv_is_literal_and_a_shell_line_is_not),
     TEST(arguments_may_be_larger_than_a_frame), TEST(a_command_that_cannot_start_is_a_result),
     TEST(environment_and_folder_last_for_one_call), TEST(bad_variable_names_are_refused),
     TEST(input_is_binary_and_may_exceed_a_pipe), TEST(stdin_can_stay_open),
     TEST(descriptors_can_be_given), TEST(a_timeout_kills_its_own_tree_and_nothing_else),
     TEST(the_shorter_timeout_holds), TEST(several_run_at_once), TEST(signals_reach_the_command),
     TEST(freeing_a_process_kills_its_tree), TEST(a_last_command_takes_all_others_with_it));
