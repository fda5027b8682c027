// SPDX-License-Identifier: MIT
/* Times /bin/true in an image against the same on the host, interleaved: image SBXCTL IMAGE */
#include "support/rig.h"

#define TURNS 20
#define RUNS_PER_TURN 20

static char *image;
static struct sbx_policy *image_policy;

static void job(bool in_image)
{
	const struct sbx_exec_opts opts = { sizeof(opts), SBX_EXEC_LAST,
					    (const char *[]){ "/bin/true", NULL } };
	struct sbx_sandbox *sandbox;
	struct sbx_result *result;

	check(sbx_acquire(in_image ? image_policy : rig.policy, NULL, &sandbox, &rig.error));
	check(sbx_run(sandbox, &opts, &result, &rig.error));
	if (result->exit_code)
		errx(1, "a job failed with status %d", result->exit_code);
	sbx_result_free(result);
	sbx_release(sandbox);
}

static void command_line(bool in_image)
{
	if (in_image)
		run(WORDS(rig.sbxctl, "run", "--image", image, "--", "/bin/true"));
	else
		run(WORDS(rig.sbxctl, "run", "--", "/bin/true"));
}

/* The first run of each turn may be a cold one, and is dropped. */
static void compare(const char *name, void (*one)(bool in_image), bool cold)
{
	static double ms[2][TURNS * RUNS_PER_TURN];

	for (int turn = 0; turn < 2 * TURNS; turn++) {
		for (int i = -1; i < RUNS_PER_TURN; i++) {
			double start_ms;

			if (cold)
				rig_empty_pool();
			start_ms = now_ms();
			one(turn % 2);
			if (i >= 0)
				ms[turn % 2][turn / 2 * RUNS_PER_TURN + i] = now_ms() - start_ms;
		}
	}
	figure(median(ms[0], ARRAY_SIZE(ms[0])), "image.%s.host", name);
	figure(median(ms[1], ARRAY_SIZE(ms[1])), "image.%s", name);
}

int main(int argc, char **argv)
{
	auto_free char *text = NULL;

	rig_open(argv);
	image = argv[2];
	check(sbx_policy_compose(
		&(struct sbx_rule_opts){ sizeof(struct sbx_rule_opts), .image = image }, &text,
		&rig.error));
	check(sbx_policy_open(
		rig.client,
		&(struct sbx_policy_opts){ sizeof(struct sbx_policy_opts), .policy = text },
		&image_policy, &rig.error));
	compare("job", job, false);
	compare("warm", command_line, false);
	compare("cold", command_line, true);
	return 0;
}
