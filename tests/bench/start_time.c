// SPDX-License-Identifier: MIT
/*
 * Times whole runs of /bin/true in several ways, interleaved: start_time SBXCTL
 * It uses the agent at $SBX_SOCKET, and the current folder as the workspace.
 */
#include <err.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/system.h"

/*
 * Each way runs back to back within its turn, so a job's reset delays the next job and is counted.
 * A turn starts after a pause, in which the kernel frees the namespaces that the way before it
 * left behind, and its first run, which may be a cold one, is dropped.
 */
#define PAUSE_US 100000
#define TURNS 30
#define RUNS_PER_TURN 20
#define SAMPLES (TURNS * RUNS_PER_TURN)

static char *sbxctl;
static char *workspace;
static struct sbx_client *client;
static struct sbx_policy *policy;
static struct sbx_error error;
/* Stdio is /dev/null, so that it does not matter where this program's own lead. */
static posix_spawn_file_actions_t quiet;

static void spawn_and_wait(char *const *argv, char *const *env)
{
	int status = -1;
	pid_t pid;

	if (posix_spawnp(&pid, argv[0], &quiet, NULL, argv, env) || waitpid(pid, &status, 0) < 0 ||
	    status)
		errx(1, "%s failed", argv[0]);
}

static void bare(void)
{
	spawn_and_wait((char *[]){ "/bin/true", NULL }, environ);
}

static void library(void)
{
	const struct sbx_exec_opts opts = { sizeof(opts), SBX_EXEC_LAST,
					    (const char *[]){ "/bin/true", NULL } };
	struct sbx_sandbox *sandbox;
	struct sbx_result *result;

	if (sbx_acquire(policy, NULL, &sandbox, &error) || sbx_run(sandbox, &opts, &result, &error))
		errx(1, "%s", error.message);
	if (result->exit_code)
		errx(1, "a job failed with status %d", result->exit_code);
	sbx_result_free(result);
	sbx_release(sandbox);
}

static void command_line(void)
{
	spawn_and_wait((char *[]){ sbxctl, "run", "--", "/bin/true", NULL }, environ);
}

static void drain(void)
{
	if (sbx_pool_drain(client, NULL, &error))
		errx(1, "%s", error.message);
}

static void without_agent(void)
{
	/* Without SBX_SOCKET, and with HOME so that the preset means the same. */
	auto_free char *home = NULL;

	if (asprintf(&home, "HOME=%s", getenv("HOME")) < 0)
		errx(1, "out of memory");
	spawn_and_wait(
		(char *[]){ sbxctl, "run", "--enforcer", "landlock", "--", "/bin/true", NULL },
		(char *[]){ home, NULL });
}

static void bubblewrap(void)
{
	spawn_and_wait((char *[]){ "bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev",
				   "--proc", "/proc", "--tmpfs", "/tmp", "--bind", workspace,
				   workspace, "/bin/true", NULL },
		       environ);
}

static struct way {
	const char *name;
	void (*run)(void);
	void (*before)(void); /* not timed */
	uint64_t us[SAMPLES];
} ways[] = {
	{ "bare posix_spawn", bare },
	{ "bubblewrap", bubblewrap },
	{ "warm job through libsbx", library },
	{ "warm sbxctl run", command_line },
	{ "cold sbxctl run", command_line, drain },
	{ "sbxctl run with no agent", without_agent },
};

static int compare(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void take_turn(struct way *way, uint64_t *us)
{
	usleep(PAUSE_US);
	for (int i = -1; i < RUNS_PER_TURN; i++) {
		uint64_t start_us;

		if (way->before)
			way->before();
		start_us = clock_now_us();
		way->run();
		if (i >= 0)
			us[i] = clock_now_us() - start_us;
	}
}

static double median(const struct way *way)
{
	const size_t middle = SAMPLES / 2;

	return (double)way->us[middle];
}

int main(int argc, char **argv)
{
	int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	const size_t p99 = SAMPLES * 99 / 100;

	if (argc != 2 || !getenv("HOME"))
		errx(2, "usage: start_time SBXCTL");
	posix_spawn_file_actions_init(&quiet);
	for (int fd = 0; fd < 3; fd++)
		posix_spawn_file_actions_adddup2(&quiet, null_fd, fd);
	sbxctl = argv[1];
	workspace = get_current_dir_name();
	if (sbx_connect(NULL, &client, &error) || sbx_policy_open(client, NULL, &policy, &error))
		errx(1, "%s", error.message);
	for (size_t turn = 0; turn < TURNS; turn++)
		for (size_t i = 0; i < ARRAY_SIZE(ways); i++)
			take_turn(&ways[i], ways[i].us + turn * RUNS_PER_TURN);
	printf("Wall-clock time of /bin/true, %s enforcer, %d runs each\n",
	       sbx_client_enforcer(client), SAMPLES);
	printf("%-26s %10s %10s %8s %13s\n", "", "median ms", "p99 ms", "x bare", "x bubblewrap");
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++)
		qsort(ways[i].us, SAMPLES, sizeof(uint64_t), compare);
	for (const struct way *way = ways; way < ways + ARRAY_SIZE(ways); way++)
		printf("%-26s %10.3f %10.3f %8.2f %13.2f\n", way->name, median(way) / 1000,
		       (double)way->us[p99] / 1000, median(way) / median(&ways[0]),
		       median(way) / median(&ways[1]));
	sbx_policy_close(policy);
	sbx_disconnect(client);
	return 0;
}
