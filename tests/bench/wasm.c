// SPDX-License-Identifier: MIT
/* Times WebAssembly modules against the same C as programs, interleaved: wasm SBXCTL */
#include <string.h>

#include "support/rig.h"

#define TURNS 20
#define RUNS_PER_TURN 20
#define COMPUTE_TURNS 3
#define PAUSE_US 50000
#define COMPILE_PATIENCE_MS 120000

/* Returns the milliseconds from leasing a sandbox to releasing it. */
static double job(struct sbx_policy *policy, char *const *argv, bool *compiled)
{
	const struct sbx_exec_opts opts = { sizeof(opts), SBX_EXEC_LAST,
					    (const char *const *)argv };
	double start_ms = now_ms();
	struct sbx_sandbox *sandbox;
	struct sbx_result *result;

	check(sbx_acquire(policy, NULL, &sandbox, &rig.error));
	check(sbx_run(sandbox, &opts, &result, &rig.error));
	if (result->exit_code)
		errx(1, "%s: status %d: %s", *argv, result->exit_code, result->error ?: "");
	*compiled = result->compiled;
	sbx_result_free(result);
	sbx_release(sandbox);
	return now_ms() - start_ms;
}

static struct sbx_policy *open_policy(const char *text)
{
	const struct sbx_policy_opts opts = { sizeof(opts), .policy = text };
	struct sbx_policy *policy;

	check(sbx_policy_open(rig.client, &opts, &policy, &rig.error));
	return policy;
}

static void await_compiler(struct sbx_policy *policy, char *const *argv)
{
	double until_ms = now_ms() + COMPILE_PATIENCE_MS;
	bool compiled;

	for (;;) {
		job(policy, argv, &compiled);
		if (compiled)
			return;
		if (now_ms() > until_ms)
			errx(1, "%s was not compiled", *argv);
		usleep(PAUSE_US / 5);
	}
}

struct way {
	const char *name;
	struct sbx_policy *policy;
	char *const *argv;
	bool compiled;
	size_t count;
	double ms[TURNS * RUNS_PER_TURN];
};

/* As in start.c, jobs run back to back, so what one leaves to do delays the next and is counted. */
static void compare(struct way *ways, size_t count, int turns, int runs)
{
	for (size_t turn = 0; turn < turns * count; turn++) {
		struct way *way = &ways[turn % count];
		bool compiled;

		usleep(PAUSE_US);
		for (int i = runs > 1 ? -1 : 0; i < runs; i++) {
			double ms = job(way->policy, way->argv, &compiled);

			if (i >= 0 && compiled == way->compiled)
				way->ms[way->count++] = ms;
		}
	}
	for (struct way *way = ways; way < ways + count; way++) {
		if (!way->count)
			errx(1, "no run counted for %s", way->name);
		figure(median(way->ms, way->count), "wasm.%s", way->name);
	}
}

int main(int argc, char **argv)
{
	char *const *hello = WORDS("./wasm_hello.wasm");
	char *const *warm_up = WORDS("./wasm_tool.wasm", "compute", "200000");
	char *const *loop = WORDS("./wasm_tool.wasm", "compute", "100000000");
	char *const *calls = WORDS("./wasm_tool.wasm", "calls", "36");
	struct sbx_policy *modules, *metered;

	rig_open(argv);
	modules = open_policy("{\"extends\": \"workspace\", \"isolation\": \"wasm\"}");
	metered =
		open_policy("{\"extends\": \"workspace\", \"limits\": {\"fuel\": 1000000000000}}");

	/* Few enough runs for it to stay interpreted. */
	struct way first[] = { { "first.process", rig.policy, WORDS("./wasm_hello") },
			       { "first", modules, hello } };
	struct way starts[] = { { "hello.process", rig.policy, WORDS("./wasm_hello") },
				{ "hello", modules, hello, true } };
	struct way work[] = {
		{ "loop.process", rig.policy, WORDS("./wasm_tool", loop[1], loop[2]) },
		{ "loop", modules, loop, true },
		{ "loop.metered", metered, loop, true },
		{ "calls.process", rig.policy, WORDS("./wasm_tool", calls[1], calls[2]) },
		{ "calls", modules, calls, true },
		{ "calls.metered", metered, calls, true },
	};

	compare(first, ARRAY_SIZE(first), 3, RUNS_PER_TURN);
	await_compiler(modules, hello);
	await_compiler(modules, warm_up);
	await_compiler(metered, warm_up);
	compare(starts, ARRAY_SIZE(starts), TURNS, RUNS_PER_TURN);
	compare(work, ARRAY_SIZE(work), COMPUTE_TURNS, 1);
	return 0;
}
