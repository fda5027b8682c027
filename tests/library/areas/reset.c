// SPDX-License-Identifier: MIT
/* Nothing passes from one job to the next. */
#include <sys/syscall.h>

#include "areas.h"

enum fate {
	REUSED,
	REUSED_OR_DESTROYED,
};

/* LOOK must print after a job that ran LEAVE what it prints in a new sandbox. */
static void assert_not_passed(const char *leave, const char *look, enum fate fate)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox = acquire(policy);
	const char *cold = shell(sandbox, look);
	int reused = pool_state().reused;

	assert_string_not_equal(shell(sandbox, text_of("set -e\n%s\nset +e\n%s", leave, look)),
				cold);
	dispose(sandbox);
	sandbox = acquire(policy);
	assert_string_equal(shell(sandbox, look), cold);
	if (fate == REUSED)
		assert_int_equal(pool_state().reused, reused + 1);
	sbx_mark_dirty(sandbox);
	dispose(sandbox);
}

static void files_in_the_private_folders(void **state)
{
	assert_not_passed("for d in /tmp /var/tmp /dev/shm; do"
			  " mkdir -p $d/a/b; : >$d/a/b/file; : >$d/.hidden; done;"
			  "mkfifo /tmp/fifo; chmod 0 /tmp/a/b /tmp/a",
			  "ls -A /tmp /var/tmp /dev/shm", REUSED);
}

static void files_too_deep_or_too_many_to_remove(void **state)
{
	assert_not_passed(
		"p=/tmp; i=0; while [ $((i += 1)) -le 100 ]; do p=$p/d; done; mkdir -p $p",
		"echo /tmp/*", REUSED_OR_DESTROYED);
	assert_not_passed("i=0; while [ $((i += 1)) -le 2100 ]; do : >/tmp/$i; done", "echo /tmp/*",
			  REUSED_OR_DESTROYED);
}

static void the_mode_and_times_of_a_private_folder(void **state)
{
	assert_not_passed("chmod 700 /tmp", "stat -c %a /tmp", REUSED_OR_DESTROYED);
	assert_not_passed("touch -d @1000 /tmp", "[ $(stat -c %Y /tmp) = 1000 ]; echo $?", REUSED);
}

static void the_reset_follows_no_link_into_the_workspace(void **state)
{
	write_file("precious", "kept");
	assert_not_passed("ln -s \"$PWD\" /tmp/link", "echo /tmp/*", REUSED);
	assert_string_equal(read_file("precious"), "kept");
}

static void files_beside_a_workspace_in_tmp(void **state)
{
	const char *workspace = folder_in_tmp();

	assert_return_code(chdir(workspace), errno);
	assert_not_passed(": >/tmp/left; echo kept >precious", "echo /tmp/*", REUSED);
	assert_string_equal(read_file("precious"), "kept\n");
}

static void processes(void **state)
{
	assert_not_passed("sleep 1000 & setsid sleep 1000 & sleep 1000 & kill -STOP $!",
			  "set -- /proc/[0-9]*; echo $#", REUSED);
}

static void environment_folder_umask_and_limits(void **state)
{
	static const char look[] = "export -p; pwd; umask; nice; cat /proc/self/limits";
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox = acquire(policy);
	const char *cold = shell(sandbox, look);
	const char *change = text_of("export B=2; cd /; umask 77; ulimit -n 50; ulimit -f 9;"
				     "renice -n 5 $$; %s",
				     look);

	assert_contains(
		output_of(run(sandbox, EXEC(.shell = change, .env = WORDS("A=1"), .cwd = "/tmp"))),
		"\n/\n0077\n");
	dispose(sandbox);
	assert_string_equal(shell(acquire(policy), look), cold);
	assert_pool(.leased = 1, .spawned = 1, .reused = 1);
}

static void system_v_objects(void **state)
{
	static const char *const kinds[][2] = { { "-M 4096", "shm" },
						{ "-Q", "msg" },
						{ "-S 1", "sem" } };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		assert_not_passed(text_of("ipcmk %s >/dev/null", kinds[i][0]),
				  text_of("cat /proc/sysvipc/%s", kinds[i][1]),
				  REUSED_OR_DESTROYED);
}

static void message_queues(void **state)
{
	const char *open =
		text_of("perl -MFcntl -e '$n = \"queue\"; "
			"print syscall(%d, $n, $ARGV[0] ? O_CREAT : 0, 0600, 0) < 0 ? $! : 1'",
			SYS_mq_open);

	assert_not_passed(text_of("%s 1 >/dev/null", open), open, REUSED_OR_DESTROYED);
}

/* The connection stays in TIME_WAIT after its processes have gone. */
static void sockets(void **state)
{
	assert_not_passed("perl -MSocket -e '$a = pack_sockaddr_in(4000, INADDR_LOOPBACK);"
			  "socket($_, AF_INET, SOCK_STREAM, 0) for L, C;"
			  "bind(L, $a) && listen(L, 1) && connect(C, $a) && accept(S, L) or die $!;"
			  "close S; close C'",
			  "cat /proc/net/tcp", REUSED_OR_DESTROYED);
}

static void a_terminal_that_the_client_kept(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox = acquire(policy);
	auto_close int master = -1;
	auto_close int slave = -1;

	assert_ok(sbx_pty_open(sandbox, &master, &slave, &err));
	assert_string_equal(shell(sandbox, "echo /dev/pts/*"), "/dev/pts/0 /dev/pts/ptmx\n");
	dispose(sandbox);
	assert_string_equal(shell(acquire(policy), "echo /dev/pts/*"), "/dev/pts/ptmx\n");
}

static void denials(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox = acquire(policy);
	struct sbx_result *result = run(sandbox, EXEC(.shell = ": >../refused"));

	assert_int_equal(result->exit_code, 2);
	assert_non_null(result->denials[0]);
	/* Nobody collects these, and they go on until the release. */
	start_job(sandbox, EXEC(.shell = "while :; do true >../refused; : >tried; done"));
	eventually(!access("tried", F_OK));
	dispose(sandbox);
	result = run(acquire(policy), EXEC(.shell = ":"));
	assert_null(result->denials[0]);
	assert_int_equal(result->denials_lost, 0);
	assert_false(result->audit_gap);
	assert_pool(.leased = 1, .spawned = 1, .reused = 1);
}

static void the_id_other_handles_jobs_and_usage(void **state)
{
	struct sbx_policy *policy = open_policy(OPEN_FS);
	struct sbx_sandbox *sandbox = acquire(policy);
	const char *id = text_of("%s", sbx_sandbox_id(sandbox));
	struct sbx_sandbox *second = attach(id);
	struct json_object *usage;
	char *jobs = NULL;

	finish_job(second, start_job(second, EXEC(.shell = "echo private")));
	dispose(sandbox);
	sandbox = acquire(policy);
	assert_pool(.leased = 1, .spawned = 1, .reused = 1);
	assert_string_not_equal(sbx_sandbox_id(sandbox), id);
	assert_error(sbx_ping(second, &err), SBX_ERR_UNAVAILABLE, "the sandbox has ended");
	assert_error(sbx_attach(client, id, &second, &err), SBX_ERR_NOT_FOUND, id);
	assert_ok(sbx_job_list(sandbox, &jobs, &err));
	assert_string_equal(own(jobs, free), "[]");
	usage = listed(sbx_sandbox_id(sandbox));
	assert_non_null(usage);
	assert_int_equal(field_number(usage, "commands") + field_number(usage, "cpu_ms"), 0);
}

AREA(reset, TEST(files_in_the_private_folders), TEST(files_too_deep_or_too_many_to_remove),
     TEST(the_mode_and_times_of_a_private_folder),
     TEST(the_reset_follows_no_link_into_the_workspace), TEST(files_beside_a_workspace_in_tmp),
     TEST(processes), TEST(environment_folder_umask_and_limits), TEST(system_v_objects),
     TEST(message_queues), TEST(sockets), TEST(a_terminal_that_the_client_kept), TEST(denials),
     TEST(the_id_other_handles_jobs_and_usage));
