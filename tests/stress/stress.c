// SPDX-License-Identifier: MIT
/* Usage: stress [full] [seed=N] [PART[=COUNT]...]. See docs/testing.md. */
#include <limits.h>

#include "parts/parts.h"

enum needs {
	ANYWHERE,
	GUEST,
	BPF
};

static const struct part {
	const char *name;
	void (*run)(unsigned int count);
	enum needs needs;
	unsigned int slice[2], full[2]; /* natively, and in a guest */
} parts[] = {
	{ "jobs", part_jobs, ANYWHERE, { 200, 4 }, { 10000, 1000 } },
	{ "crowd", part_crowd, ANYWHERE, { 20, 0 }, { 200, 200 } },
	{ "victims", part_victims, ANYWHERE, { 20, 0 }, { 1000, 100 } },
	{ "flips", part_flips, BPF, { 0, 4 }, { 0, 200 } },
	{ "flood", part_flood, BPF, { 0, 1 }, { 0, 100 } },
	{ "maps", part_maps, BPF, { 0, 1 }, { 0, 3 } },
	{ "descriptors", part_descriptors, ANYWHERE, { 32, 0 }, { 40, 40 } },
	{ "disk", part_disk, GUEST, { 0, 10 }, { 0, 100 } },
	{ "private", part_private, ANYWHERE, { 6, 1 }, { 100, 20 } },
	{ "kills", part_kills, ANYWHERE, { 16, 2 }, { 100, 100 } },
};

/* Returns what follows the "=" of the argument NAME, FALLBACK if nothing does, or else ABSENT. */
static unsigned int argument(char **argv, const char *name, unsigned int fallback,
			     unsigned int absent)
{
	size_t size = strlen(name);

	for (; *argv; argv++)
		if (!strncmp(*argv, name, size) && (!(*argv)[size] || (*argv)[size] == '='))
			return (*argv)[size] ? strtoul(*argv + size + 1, NULL, 10) : fallback;
	return absent;
}

static bool names(char **argv, const char *name)
{
	return argument(argv, name, 0, UINT_MAX) != UINT_MAX;
}

/* Ends the sandbox that a killed agent left, and with it all that dead private agents did. */
static void check_teardown(void)
{
	struct probe probe;
	unsigned long rounds;

	tap_group("teardown");
	probe_start(&probe, policy_write("last", "secret", with_network()));
	tap_result(!agent_stop(&rig.agent, SIGTERM), "the agent ends cleanly");
	probe_advance(&probe, 10);
	tap_result(probe_is_sound(&probe), "its sandbox goes on, confined");
	probe.board->wanted = FOR_EVER;
	tap_result(!agent_tear_down(&rig.agent), "sbxd --teardown succeeds");
	rounds = probe.board->rounds;
	tap_result(!count_matches(in_scratch("state/workers.*/*/*")) &&
			   (!agent_cgroup() || access(agent_cgroup(), F_OK)) &&
			   (!in_guest() || !(count_matches("/sys/fs/bpf/sbx/*") +
					     count_matches("/sys/fs/cgroup/sbx/*/"))) &&
			   probe.board->rounds == rounds && !probe.board->leaks,
		   "no sandbox, cgroup or pin is left");
}

static void find_agents_places(void)
{
	struct sbx_sandbox *sandbox = sandbox_create(policy_write("first", "secret", ""));

	census_init();
	need(sbx_destroy(rig.client, sbx_sandbox_id(sandbox), &err));
	sbx_release(sandbox);
}

int main(int argc, char **argv)
{
	unsigned int seed = argument(++argv, "seed", 1, 1);
	int status = probe_main(argv), chosen = 0;
	bool full = names(argv, "full");

	if (status >= 0)
		return status;
	setvbuf(stdout, NULL, _IOLBF, 0);
	tap_begin();
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		chosen += names(argv, parts[i].name);
	if (chosen + full + names(argv, "seed") != argc - 1)
		tap_bail("usage: stress [full] [seed=N] [PART[=COUNT]...]");
	tap_note("seed=%u", seed);
	rig_init(seed);
	rig_start("sbxd");
	find_agents_places();
	for (const struct part *part = parts; part < parts + ARRAY_SIZE(parts); part++) {
		unsigned int usual = (full ? part->full : part->slice)[in_guest()];
		unsigned int count = argument(argv, part->name, usual, chosen ? 0 : usual);

		if (!count || (part->needs == GUEST && !in_guest()) ||
		    (part->needs == BPF && !under_bpf()))
			continue;
		tap_group("%s", part->name);
		srandom(seed);
		part->run(count);
	}
	check_teardown();
	return tap_end();
}
