// SPDX-License-Identifier: MIT
/*
 * Times the way from a policy's file to its table, and a whole first start with no agent, against a
 * bare spawn: compile SBXCTL POLICY...
 */
#include <string.h>

#include "policy/policy.h"
#include "support/peers.h"

#define TURNS 15
#define SPAWNS_PER_TURN 10
#define POLICIES_MAX 8

static double time_policy(const char *reference)
{
	const struct policy_request request = { reference };
	auto_policy struct policy *policy = NULL;
	auto_buffer struct buffer table = { 0 };
	double start_ms = now_ms();

	check(policy_resolve(&request, &policy, &rig.error));
	check(policy_compile(policy, &table, &rig.error));
	return now_ms() - start_ms;
}

static double time_start(char *reference)
{
	const struct peer_run how = { WORDS("/bin/true"), .policy = reference,
				      .errors = STDERR_FILENO };
	double start_ms = now_ms();

	finish(peer_start(PEER_PRIVATE, &how), reference);
	return now_ms() - start_ms;
}

int main(int argc, char **argv)
{
	double spawns[TURNS * SPAWNS_PER_TURN], ms[POLICIES_MAX][TURNS],
		starts[POLICIES_MAX][TURNS];
	const int turns = rig_turns(TURNS);
	char **policies = argv + 2;
	size_t spawned = 0;

	rig_open(argv);
	if (argc - 2 > POLICIES_MAX)
		errx(2, "too many policies");
	/* This makes the store. */
	time_start("workspace");
	for (int turn = 0; turn < turns; turn++) {
		for (int i = 0; i < SPAWNS_PER_TURN; i++) {
			double start_ms = now_ms();

			run(WORDS("/bin/true"));
			spawns[spawned++] = now_ms() - start_ms;
		}
		for (int i = 0; policies[i]; i++) {
			ms[i][turn] = time_policy(policies[i]);
			forget_tables();
			starts[i][turn] = time_start(policies[i]);
		}
	}
	figure(median(spawns, spawned), "compile.bare");
	for (int i = 0; policies[i]; i++) {
		int length = (int)strcspn(policies[i], ".");

		figure(median(ms[i], turns), "compile.%.*s", length, policies[i]);
		figure(median(starts[i], turns), "first.%.*s", length, policies[i]);
	}
	return 0;
}
