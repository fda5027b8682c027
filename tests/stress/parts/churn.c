// SPDX-License-Identifier: MIT
/* The load under which things are killed. */
#include <sys/stat.h>

#include "parts.h"

#define POLICIES 4
#define RETRY_US 50000

static void run_job(struct sbx_client *client, const char *reference)
{
	const struct sbx_policy_opts opts = { sizeof(opts), SBX_POLICY_BEST_EFFORT, reference };
	struct sbx_sandbox *sandbox = NULL;
	struct sbx_policy *policy = NULL;

	if (!sbx_policy_open(client, &opts, &policy, &err) &&
	    !sbx_acquire(policy, NULL, &sandbox, &err))
		sandbox_run(sandbox, WORDS("/bin/sh", "-c",
					   "true <secret && : >leaked; printf . >>churned"));
	else
		pause_us(RETRY_US);
	if (sandbox && !random_below(4))
		sbx_mark_dirty(sandbox);
	sbx_release(sandbox);
	sbx_policy_close(policy);
}

static void change(struct sbx_client *client, const char *name, const char *other)
{
	auto_free char *outcomes = NULL;

	if (!sbx_policy_load(client, policy_write(name, other, with_network()), NULL, &err))
		sbx_policy_reload(client, name, SBX_POLICY_BEST_EFFORT, &outcomes, &err);
}

pid_t churn_start(const char *name, unsigned int seed)
{
	pid_t pid = fork_bound(SIGKILL);
	const struct sbx_connect_opts opts = { sizeof(opts), .socket = in_scratch("sbxd.sock") };
	struct sbx_client *client;

	if (pid)
		return pid;
	closefrom(STDERR_FILENO + 1);
	srandom(seed);
	if (sbx_connect(&opts, &client, &err))
		_exit(0);
	for (;;) {
		unsigned int number = random_below(POLICIES);
		const char *other = text("other-%u", number);

		if (name && !random_below(3))
			change(client, name, other);
		else
			run_job(client, policy_write(text("churn-%d-%u", getpid(), number), other,
						     number % 2 ? with_network() : ""));
	}
}

void churn_end(pid_t pid)
{
	must(kill(pid, SIGKILL));
	await_exit(pid);
}

static intmax_t count_commands(void)
{
	struct stat st;

	return stat("churned", &st) ? 0 : st.st_size;
}

void churn_await(void)
{
	intmax_t before = count_commands();

	if (!eventually(count_commands() > before))
		tap_bail("no job runs");
}

void churn_check(void)
{
	tap_note("%jd commands ran meanwhile", count_commands());
	tap_result(count_commands() && access("leaked", F_OK), "no other command read the secret");
	unlink("churned");
}
