// SPDX-License-Identifier: MIT
/*
 * Usage: enforcement [AREA...]
 *
 * Tests an enforcer through libsbx and a real agent. Both get the same trials, and differences.c
 * lists where they part. The areas share one program because the agent takes seconds to start in
 * an emulated guest.
 */
#include <signal.h>
#include <string.h>

#include "areas/areas.h"

static const struct {
	const char *name;
	void (*run)(void);
	bool needs_bpf; /* to compare the other with */
} areas[] = {
	{ "files", area_files },
	{ "rules", area_rules },
	{ "paths", area_paths },
	{ "races", area_races },
	{ "exec", area_exec },
	{ "inet", area_inet },
	{ "unix", area_unix },
	{ "floor", area_floor },
	{ "audit", area_audit },
	{ "differential", area_differential, .needs_bpf = true },
	/* Last, because it kills the agent. */
	{ "restart", area_restart },
};

/* Returns a bit for each area that NAMES select, or 0 if one is unknown. */
static unsigned int select_areas(char **names)
{
	unsigned int selected = 0;

	for (; *names; names++) {
		size_t i = 0;

		while (i < ARRAY_SIZE(areas) && strcmp(*names, areas[i].name))
			i++;
		if (i == ARRAY_SIZE(areas))
			return 0;
		selected |= 1U << i;
	}
	return selected ?: ~0U;
}

int main(int argc, char **argv)
{
	const char *host = getenv("SBX_TEST_HOST");
	unsigned int selected;

	if (host && !strcmp(host, "guest") && argc == 2 && !strcmp(argv[1], PROBE_OPTION))
		return call_serve(STDERR_FILENO);
	if (!host || strcmp(host, "guest") || geteuid()) {
		fputs("enforcement: runs only as root in a guest; use scripts/test\n", stderr);
		return 2;
	}
	selected = select_areas(argv + 1);
	if (!selected) {
		fputs("usage: enforcement [AREA...]\nareas:", stderr);
		for (size_t i = 0; i < ARRAY_SIZE(areas); i++)
			fprintf(stderr, " %s", areas[i].name);
		fputc('\n', stderr);
		return 2;
	}
	tap_begin();
	fixture_init();
	agent_start(&tested);
	for (size_t i = 0; i < ARRAY_SIZE(areas); i++) {
		if (selected & 1U << i && (under_bpf() || !areas[i].needs_bpf)) {
			tap_group("%s", areas[i].name);
			areas[i].run();
		}
	}
	tap_group("agent");
	tap_result(agent_stop(&tested, SIGTERM) == 0, "ends cleanly");
	return tap_end();
}
