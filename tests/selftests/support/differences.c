// SPDX-License-Identifier: MIT
/* docs/enforcers.md has the same list for users. */
#include "differences.h"

#include <fnmatch.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

#include "agent.h"
#include "enforcer/landlock/abi.h"

/* The error stays as it is. */
#define SILENT (-1)

/* The first that fits applies. Texts are extended globs, and NULL is any. */
static const struct difference {
	const char *group;
	const char *name;
	const char *rule; /* that bpf reports */
	int error;	  /* which goes unreported */
	long before_abi;
} differences[] = {
	{ "x", .error = SILENT },
};

static const struct refusal {
	const char *group;
	const char *words;
	long before_abi;
} refusals[] = {
	{ "inet, host mode", "Landlock" },
	{ "audit mode, on the host's network", "mode: audit" },
	{ "floor, audit mode, host network*", "mode: audit" },
	{ "@(unix, host mode|floor, *host network*)", "abstract unix sockets", LANDLOCK_ABI_SCOPES },
};

static bool fits(const char *glob, const char *text)
{
	return !glob || (text && !fnmatch(glob, text, FNM_EXTMATCH));
}

static bool applies(const char *group, long before_abi)
{
	static long abi;

	if (!abi)
		abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	return !agent_uses_bpf() && (!before_abi || abi < before_abi) &&
	       fits(group, tap_current_group());
}

struct outcome difference_apply(const char *name, struct outcome outcome)
{
	for (const struct difference *it = differences; it < differences + ARRAY_SIZE(differences);
	     it++)
		if (applies(it->group, it->before_abi) && fits(it->name, name) &&
		    fits(it->rule, outcome.rule))
			return (struct outcome){ it->error == SILENT ? outcome.error : it->error };
	return outcome;
}

const char *difference_refusal(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++)
		if (applies(refusals[i].group, refusals[i].before_abi))
			return refusals[i].words;
	return NULL;
}
