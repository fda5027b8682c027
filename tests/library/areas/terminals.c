// SPDX-License-Identifier: MIT
/* Commands on a terminal of the sandbox. */
#include <fcntl.h>

#include "areas.h"

#define LIVE (SBX_EXEC_PTY | SBX_EXEC_STREAM)

static void type(struct sbx_process *process, const char *text)
{
	assert_ok(sbx_process_write(process, text, text ? strlen(text) : 0, &err));
}

static void all_of_stdio_is_the_controlling_terminal(void **state)
{
	struct sbx_result *result = run(
		any_sandbox(), EXEC(SBX_EXEC_PTY, .shell = "[ -t 0 ] && [ -t 1 ] && stty size >&2;"
							   "echo own >/dev/tty; exit 6"));

	assert_int_equal(result->exit_code, 6);
	assert_string_equal(result->out->data, "24 80\r\nown\r\n");
	assert_int_equal(result->err->size, 0);
}

static void input_output_and_wait(void **state)
{
	struct sbx_process *process = spawn(
		any_sandbox(), EXEC(LIVE, .rows = 30, .columns = 100,
				    .shell = "stty size; read line; echo \"<$line>\"; exit 2"));

	await_output(process, "30 100\r\n");
	type(process, "typed\n");
	assert_contains(await_output(process, "<typed>"), "typed\r\n");
	assert_int_equal(finish(process)->exit_code, 2);
}

static void a_new_size_arrives(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();
	struct sbx_process *process = spawn(
		sandbox,
		EXEC(LIVE, .shell = "trap 'stty size; exit' WINCH; echo up; while :; do :; done"));

	await_output(process, "up");
	assert_error(sbx_process_resize(process, 70000, 80, &err), SBX_ERR_INVALID, "65535");
	assert_ok(sbx_process_resize(process, 50, 132, &err));
	await_output(process, "50 132\r\n");
	assert_error(sbx_process_resize(spawn(sandbox, EXEC(.shell = ":")), 50, 132, &err),
		     SBX_ERR_INVALID, "no terminal");
}

static void the_end_of_input_arrives_also_within_a_line(void **state)
{
	static const char *const inputs[] = { "", "line\n", "half" };
	struct sbx_sandbox *sandbox = any_sandbox();

	for (size_t i = 0; i < ARRAY_SIZE(inputs); i++) {
		struct sbx_process *process =
			spawn(sandbox, EXEC(SBX_EXEC_PTY, .shell = "cat >got"));

		type(process, inputs[i]);
		type(process, NULL);
		assert_int_equal(next_event(process).kind, SBX_EVENT_EXIT);
		assert_string_equal(read_file("got"), inputs[i]);
	}
}

static void keys_stop_and_interrupt(void **state)
{
	struct sbx_process *process =
		spawn(any_sandbox(), EXEC(LIVE, .shell = "echo up; " FOR_EVER));
	struct sbx_event event;

	await_output(process, "up\r\n");
	type(process, "\x1a");
	do
		event = next_event(process);
	while (event.kind == SBX_EVENT_STDOUT);
	assert_int_equal(event.kind, SBX_EVENT_STOPPED);
	assert_ok(sbx_process_signal(process, SIGCONT, true, &err));
	type(process, "\x03");
	assert_int_equal(finish(process)->signal, SIGINT);
}

static void kill_ends_the_session(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();
	struct sbx_process *process =
		spawn(sandbox,
		      EXEC(LIVE, .shell = "trap '' HUP; setsid sleep 1000 & echo up; " FOR_EVER));

	await_output(process, "up");
	assert_ok(sbx_process_signal(process, SIGKILL, false, &err));
	assert_int_equal(finish(process)->signal, SIGKILL);
	eventually(!count_processes(sandbox));
}

static void a_signal_sent_at_once_reaches_the_command(void **state)
{
	struct sbx_sandbox *sandbox = any_sandbox();

	for (int i = 0; i < 10; i++) {
		struct sbx_process *process = spawn(sandbox, EXEC(SBX_EXEC_PTY, .shell = FOR_EVER));

		for (int pings = 0; pings < i; pings++)
			assert_ok(sbx_ping(sandbox, &err));
		assert_ok(sbx_process_signal(process, SIGTERM, false, &err));
		assert_int_equal(next_event(process).kind, SBX_EVENT_EXIT);
		assert_int_equal(finish(process)->signal, SIGTERM);
	}
	eventually(!count_processes(sandbox));
}

static void no_output_is_lost_at_the_exit(void **state)
{
	struct sbx_result *result =
		run(any_sandbox(), EXEC(SBX_EXEC_PTY, .shell = "printf %100000s end"));

	assert_int_equal(result->out->size, 100000);
	assert_string_equal(output_of(result) + 100000 - 3, "end");
}

static void only_a_terminal_of_the_sandbox_can_be_given(void **state)
{
	auto_close int outside = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
	struct sbx_sandbox *sandbox = any_sandbox();
	struct sbx_result *result = NULL;
	auto_close int master = -1;
	auto_close int slave = -1;
	int stdio[] = { outside, SBX_STDIO_DEFAULT, SBX_STDIO_DEFAULT };
	const struct sbx_exec_opts *opts = EXEC(.shell = "head -n 1 /dev/tty", .stdio = stdio);

	assert_error(sbx_run(sandbox, opts, &result, &err), SBX_ERR_INVALID, "terminal");
	assert_ok(sbx_pty_open(sandbox, &master, &slave, &err));
	assert_int_equal(write(master, "typed\n", 6), 6);
	stdio[0] = slave;
	assert_string_equal(output_of(run(sandbox, opts)), "typed\n");
}

AREA(terminals, TEST(all_of_stdio_is_the_controlling_terminal), TEST(input_output_and_wait),
     TEST(a_new_size_arrives), TEST(the_end_of_input_arrives_also_within_a_line),
     TEST(keys_stop_and_interrupt), TEST(kill_ends_the_session),
     TEST(a_signal_sent_at_once_reaches_the_command), TEST(no_output_is_lost_at_the_exit),
     TEST(only_a_terminal_of_the_sandbox_can_be_given));
