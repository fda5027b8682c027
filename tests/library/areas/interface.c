// SPDX-License-Identifier: MIT
/* Options, errors, and what the library leaves alone in its process. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/time.h>

#include "areas.h"

#define UNKNOWN_FLAG (1ULL << 63)

/* Each calls one function with OPTS, and frees what it gets. */
static int try_connect(const void *opts)
{
	struct sbx_client *another = NULL;
	int ret = sbx_connect(opts, &another, &err);

	sbx_disconnect(another);
	return ret;
}

static int try_policy(const void *opts)
{
	struct sbx_policy *policy = NULL;
	int ret = sbx_policy_open(client, opts, &policy, &err);

	sbx_policy_close(policy);
	return ret;
}

static int try_acquire(const void *opts)
{
	struct sbx_sandbox *sandbox = NULL;
	int ret = sbx_acquire(open_policy(NULL), opts, &sandbox, &err);

	sbx_release(sandbox);
	return ret;
}

static int try_run(const void *opts)
{
	struct sbx_sandbox *sandbox = acquire(open_policy(NULL));
	struct sbx_result *result = NULL;
	int ret = sbx_run(sandbox, opts, &result, &err);

	sbx_result_free(result);
	dispose(sandbox);
	return ret;
}

static int try_audit(const void *opts)
{
	struct sbx_feed *feed = NULL;
	int ret = sbx_audit_open(client, opts, &feed, &err);

	sbx_feed_free(feed);
	return ret;
}

/* GOOD starts with its size. An older header ended at OLD_SIZE. */
static void check_options(int (*try)(const void *opts), const void *good, size_t old_size,
			  bool has_flags)
{
	size_t size = *(const size_t *)good;
	union {
		struct sbx_connect_opts head;
		unsigned char bytes[256];
	} opts = { .bytes = { 0 } };

	memcpy(&opts, good, size);
	assert_ok(try(&opts));
	opts.head.size = 0;
	assert_error(try(&opts), SBX_ERR_INVALID, "size");
	opts.head.size = SIZE_MAX;
	assert_error(try(&opts), SBX_ERR_INVALID, "size");
	opts.head.size = size + 8;
	assert_ok(try(&opts));
	opts.bytes[size + 7] = 1;
	assert_error(try(&opts), SBX_ERR_UNIMPLEMENTED, "field");
	opts.head.size = old_size;
	memset(opts.bytes + old_size, 0xff, sizeof(opts) - old_size);
	assert_ok(try(&opts));
	opts.head.flags = UNKNOWN_FLAG;
	if (has_flags)
		assert_error(try(&opts), SBX_ERR_INVALID, "flag");
}

static void options_of_older_and_newer_headers(void **state)
{
	struct sbx_connect_opts connect = { sizeof(connect), .socket = agent.socket };
	struct sbx_policy_opts policy = { sizeof(policy), SBX_POLICY_BEST_EFFORT,
					  write_policy(OPEN_FS) };
	struct sbx_sandbox_opts sandbox = { sizeof(sandbox) };
	struct sbx_audit_opts audit = { sizeof(audit) };

	check_options(try_connect, &connect, offsetof(struct sbx_connect_opts, enforcer), true);
	check_options(try_policy, &policy, offsetof(struct sbx_policy_opts, workspace), true);
	check_options(try_acquire, &sandbox, offsetof(struct sbx_sandbox_opts, lifetime_ms), false);
	check_options(try_run, EXEC(.shell = ":"), offsetof(struct sbx_exec_opts, env), true);
	check_options(try_audit, &audit, offsetof(struct sbx_audit_opts, sandbox), true);
}

static void a_deferred_policy_is_read_at_its_first_use(void **state)
{
	const struct sbx_policy_opts opts = { sizeof(opts), SBX_POLICY_DEFER,
					      write_policy("\"fss\": {}") };
	struct sbx_sandbox *sandbox;
	struct sbx_policy *policy;

	assert_ok(sbx_policy_open(client, &opts, &policy, &err));
	assert_error(sbx_acquire(policy, NULL, &sandbox, &err), SBX_ERR_INVALID, "fss");
	write_policy(OPEN_FS);
	sandbox = acquire(policy);
	assert_string_equal(shell(sandbox, "echo a"), "a\n");
	dispose(sandbox);
	sbx_policy_close(policy);
}

static void errors_have_a_code_a_message_and_a_hint(void **state)
{
	struct sbx_connect_opts opts = { sizeof(opts),
					 .socket = text_of("%s/absent", agent.folder) };
	struct sbx_policy_opts policy = { sizeof(policy), .policy = write_policy("\"fss\": {}") };
	struct sbx_sandbox *untouched = (void *)&opts;

	assert_error(try_connect(&opts), SBX_ERR_UNAVAILABLE, opts.socket);
	assert_contains(err.hint, "sbxd");
	opts.socket = agent.socket;
	opts.enforcer = strcmp(sbx_client_enforcer(client), "bpf") ? "bpf" : "landlock";
	assert_string_equal(sbx_client_enforcer(client), enforcer_under_test());
	assert_error(try_connect(&opts), SBX_ERR_UNENFORCEABLE, opts.enforcer);
	assert_error(try_policy(&policy), SBX_ERR_INVALID, "fss");
	assert_error(sbx_attach(client, "absent", &untouched, &err), SBX_ERR_NOT_FOUND, "absent");
	assert_contains(err.hint, "sbxctl ps");
	assert_int_equal(sbx_attach(client, "absent", &untouched, NULL), -ENOENT);
	assert_ptr_equal(untouched, &opts);
	assert_string_equal(sbx_code_name(SBX_ERR_POLICY_DENIED), "policy_denied");
	assert_string_equal(sbx_code_name(1000), "internal");
}

static void freeing_takes_null(void **state)
{
	sbx_result_free(NULL);
	sbx_process_free(NULL);
	sbx_feed_free(NULL);
	sbx_release(NULL);
	sbx_policy_close(NULL);
	sbx_disconnect(NULL);
	assert_ok(sbx_ping(any_sandbox(), &err));
}

/* Successes and failures of most kinds. It leaves its handles open. */
static void work_out(void)
{
	struct sbx_sandbox *sandbox =
		create(open_policy(OPEN_FS ", \"limits\": {\"output\": 100}"));
	struct sbx_process *process = spawn(sandbox, EXEC(SBX_EXEC_STDIN, .shell = FOR_EVER));
	struct sbx_result *result = NULL;
	int fd = -1;

	setenv("TMPDIR", own(getcwd(NULL, 0), free), 1);
	assert_ok(sbx_process_fd(process, &fd, &err));
	assert_non_null(
		run(sandbox, EXEC(.shell = "printf %200s; echo e >&2; : >../no"))->out->file);
	output_of(run(sandbox, EXEC(SBX_EXEC_PTY, .shell = "echo a")));
	finish_job(sandbox,
		   start_job(sandbox, EXEC(.shell = "echo a", .input = "a", .input_size = 1)));
	assert_non_null(listed(sbx_sandbox_id(sandbox)));
	assert_ok(try_audit(NULL));
	assert_int_equal(run(sandbox, EXEC(.argv = WORDS("absent")))->exit_code, 127);
	assert_error(sbx_run(sandbox, EXEC(SBX_EXEC_PTY, .shell = ":", .env = WORDS("=")), &result,
			     &err),
		     SBX_ERR_INVALID, "");
	assert_ok(sbx_destroy(client, sbx_sandbox_id(sandbox), &err));
	/* These write to peers that have gone. */
	assert_ok(sbx_process_write(process, "a", 1, &err));
	assert_error(sbx_process_signal(process, SIGTERM, false, &err), SBX_ERR_UNAVAILABLE, "");
	assert_error(sbx_run(sandbox, EXEC(.shell = ":"), &result, &err), SBX_ERR_UNAVAILABLE, "");
}

static void log_to_file(void *context)
{
	auto_close int fd = open("log", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	dup2(fd, STDOUT_FILENO);
	dup2(fd, STDERR_FILENO);
	signals_reset();
}

static void work_out_and_check_signals(void *context)
{
	sigset_t blocked;

	work_out();
	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action = { 0 };

		sigaction(number, NULL, &action);
		assert_true(action.sa_handler == SIG_DFL);
		assert_int_not_equal(sigismember(&blocked, number), 1);
	}
}

static void it_prints_nothing_and_leaves_signals_alone(void **state)
{
	assert_child_passes(fork_client(log_to_file, work_out_and_check_signals, NULL));
	assert_string_equal(read_file("log"), "");
}

static int count_inheritable(void)
{
	int count = 0;

	for (int fd = 0; fd < 256; fd++)
		count += !fcntl(fd, F_GETFD);
	return count;
}

static void descriptors_are_neither_inherited_nor_leaked(void **state)
{
	/* Less the client's connection. */
	size_t before = count_descriptors(getpid()) - 1;
	int inheritable = count_inheritable();

	work_out();
	assert_int_equal(count_inheritable(), inheritable);
	dispose_all();
	assert_int_equal(count_descriptors(getpid()), before);
}

static void ignore(int number)
{
}

static void interrupt_often(void *context)
{
	struct itimerval often = { { .tv_usec = 2000 }, { .tv_usec = 2000 } };

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
}

static void wait_in_each_way(void *context)
{
	struct sbx_sandbox *sandbox = any_sandbox();

	assert_string_equal(shell(sandbox, "sleep 0.03; echo a"), "a\n");
	output_of(finish_job(sandbox, start_job(sandbox, EXEC(.shell = "sleep 0.03"))));
}

static void the_programs_own_signals_fail_no_call(void **state)
{
	assert_child_passes(fork_client(interrupt_often, wait_in_each_way, NULL));
}

AREA(interface, TEST(options_of_older_and_newer_headers),
     TEST(errors_have_a_code_a_message_and_a_hint), TEST(freeing_takes_null),
     TEST(a_deferred_policy_is_read_at_its_first_use),
     TEST(it_prints_nothing_and_leaves_signals_alone),
     TEST(descriptors_are_neither_inherited_nor_leaked),
     TEST(the_programs_own_signals_fail_no_call));
