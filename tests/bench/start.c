// SPDX-License-Identifier: MIT
/* Times whole runs of /bin/true in several ways, interleaved: start SBXCTL [WAY...] */
#include <string.h>

#include "support/peers.h"

/*
 * Each way runs back to back within its turn, so a job's reset delays the next job and is counted.
 * A turn starts after a pause, in which the kernel frees the namespaces that the way before it
 * left behind, and its first run, which may be a cold one, is dropped.
 */
#define PAUSE_US 100000
#define TURNS 30
#define RUNS_PER_TURN 20

#define CLIENTS 8
#define CROWD_TURNS 5
#define CROWD_MS 3000

static void bare(void)
{
	run(WORDS("/bin/true"));
}

static void run_in(enum peer peer)
{
	finish(peer_start(peer, &(struct peer_run){ WORDS("/bin/true") }), peer_names[peer]);
}

static void bubblewrap(void)
{
	run(WORDS(BUBBLEWRAP, "/bin/true"));
}

static void sandbox_runtime(void)
{
	run_in(PEER_SRT);
}

static void codex(void)
{
	run_in(PEER_CODEX);
}

static void job_under(struct sbx_policy *policy)
{
	const struct sbx_exec_opts opts = { sizeof(opts), SBX_EXEC_LAST,
					    (const char *[]){ "/bin/true", NULL } };
	struct sbx_sandbox *sandbox;
	struct sbx_result *result;

	check(sbx_acquire(policy, NULL, &sandbox, &rig.error));
	check(sbx_run(sandbox, &opts, &result, &rig.error));
	if (result->exit_code)
		errx(1, "a job failed with status %d", result->exit_code);
	sbx_result_free(result);
	sbx_release(sandbox);
}

static void job(void)
{
	job_under(rig.policy);
}

static void job_alone(void)
{
	job_under(rig.alone);
}

static void command_line(void)
{
	run_in(PEER_AGENT);
}

static void without_agent(void)
{
	run_in(PEER_PRIVATE);
}

static struct way {
	const char *name;
	void (*run)(void);
	void (*before)(void); /* not timed */
	bool slow;	      /* runs once a turn */
	size_t count;
	double ms[TURNS * RUNS_PER_TURN];
} ways[] = {
	{ "bare", bare },
	{ "job", job },
	{ "alone", job_alone },
	{ "bubblewrap", bubblewrap },
	{ "warm", command_line },
	{ "cold", command_line, rig_empty_pool },
	{ "private", without_agent },
	{ "first", without_agent, forget_tables },
	{ "srt", sandbox_runtime, NULL, true },
	{ "codex", codex, NULL, true },
};

static void take_turn(struct way *way)
{
	usleep(PAUSE_US);
	for (int i = way->slow ? RUNS_PER_TURN - 1 : -1; i < RUNS_PER_TURN; i++) {
		double start_ms;

		if (way->before)
			way->before();
		start_ms = now_ms();
		way->run();
		if (i >= 0)
			way->ms[way->count++] = now_ms() - start_ms;
	}
}

/* Sends how many jobs it has finished. */
static _Noreturn void be_client(void (*one)(void), double until_ms, int tally)
{
	size_t done = 0;

	if (one == job)
		rig_connect();
	for (; now_ms() < until_ms; done++)
		one();
	_exit(write(tally, &done, sizeof(done)) != sizeof(done));
}

static double jobs_a_second(void (*one)(void))
{
	auto_cleanup(close_pair) int tally[2] = { -1, -1 };
	pid_t clients[CLIENTS];
	size_t total = 0, done;
	double start_ms;

	if (pipe(tally) < 0)
		err(1, "cannot make a pipe");
	usleep(3 * PAUSE_US);
	start_ms = now_ms();
	for (int i = 0; i < CLIENTS; i++) {
		clients[i] = fork();
		if (!clients[i])
			be_client(one, start_ms + CROWD_MS, tally[1]);
	}
	for (int i = 0; i < CLIENTS; i++)
		finish(clients[i], "a client");
	for (int i = 0; i < CLIENTS && read(tally[0], &done, sizeof(done)) > 0; i++)
		total += done;
	return (double)total * 1000 / (now_ms() - start_ms);
}

static void time_crowds(void)
{
	double spawns[CROWD_TURNS], peers[CROWD_TURNS], jobs[CROWD_TURNS];
	const int turns = rig_turns(CROWD_TURNS);

	for (int turn = 0; turn < turns; turn++) {
		spawns[turn] = jobs_a_second(bare);
		jobs[turn] = jobs_a_second(job);
		peers[turn] = jobs_a_second(bubblewrap);
	}
	figure(median(spawns, turns), "crowd.bare");
	figure(median(peers, turns), "crowd.bubblewrap");
	figure(median(jobs, turns), "crowd.job");
}

int main(int argc, char **argv)
{
	rig_open(argv);
	/* A guest has none of the peers, and chooses ways that need none. */
	if (!getenv("SBX_TEST_HOST"))
		peers_prepare();
	for (int turn = 0; turn < rig_turns(TURNS); turn++)
		for (struct way *way = ways; way < ways + ARRAY_SIZE(ways); way++)
			if (is_chosen(argv + 2, way->name))
				take_turn(way);
	for (struct way *way = ways; way < ways + ARRAY_SIZE(ways); way++) {
		if (!way->count)
			continue;
		figure(median(way->ms, way->count), "start.%s", way->name);
		figure(percentile(way->ms, way->count, 99), "start.%s.p99", way->name);
	}
	if (is_chosen(argv + 2, "crowd"))
		time_crowds();
	return 0;
}
