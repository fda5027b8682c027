// SPDX-License-Identifier: MIT
/* docs/enforcers.md has the same list for users. */
#include "differences.h"

#include <fnmatch.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

#include "base/landlock_abi.h"

/* The error stays as it is. */
#define SILENT (-1)

/* The first that fits applies. Texts are extended globs, and NULL is any. */
static const struct difference {
	const char *group;
	const char *name;
	const char *rule; /* that bpf reports */
	int error;	  /* which goes unreported */
	long before_abi;
	const char *rule_instead; /* reported with bpf's error */
} differences[] = {
	/* At the level "writes", reading is Landlock's alone. */
	{ "files, plain", "openat2*", "no grant: fs.read", 0, LANDLOCK_ABI_TRUNCATE,
	  "no grant: fs.read" },
	{ "files, plain", "getxattr*", .error = 0 },
	{ "files, plain", "!(inotify*)", "no grant: fs.read", SILENT },
	{ "paths, long below a plain grant", .error = 0 },
	{ "floor, enforce*4321", "the host's /proc", .error = 0 },
	{ "floor, enforce*4321", "@(read *|a device in *)", .error = SILENT },
	/* A folder under exec.deny is a mount of its own. */
	{ "rules", "* a file to fewer rights", .error = EXDEV },
	{ "exec*", "mprotect*", .error = SILENT },
	{ "exec, an allow*", "a memfd", .error = ENOSYS },
	{ "paths, files as stdio", "set the times*",
	  .rule_instead = "path: outside the sandbox's root" },
	/* Sending and making sockets are not supervised. */
	{ "inet*", "TCP Fast Open*", .error = EOPNOTSUPP },
	{ "inet*", "UDP sendto*", "no grant: net.allow", ENETUNREACH },
	{ .rule = "floor: only TCP, UDP and unix sockets", .error = SILENT },
	{ "unix*", "send to an unlisted socket", .error = 0, LANDLOCK_ABI_UNIX },
	{ "unix*", "send to an unlisted socket", .error = SILENT },
	{ "unix, host mode", "an abstract * outside", .error = EPERM },
	/* The agent closes such a connection at once, and the worker ignores such signals. */
	{ .rule = "floor: the agent's socket", .error = 0 },
	{ .name = "kill, on the worker", .error = SILENT },
	{ .rule = "floor: signals to processes outside", .error = 0 },
	{ .name = "write the worker's oom_score_adj", .error = EACCES },
};

static const struct refusal {
	const char *group;
	const char *words;
	long before_abi;
} refusals[] = {
	{ "inet, host mode", "Landlock" },
	{ "audit mode, on the host's network", "mode: audit" },
	{ "floor, audit mode, host network*", "mode: audit" },
	{ "@(unix, host mode|floor, *host network*)", "abstract unix sockets",
	  LANDLOCK_ABI_SCOPES },
};

static bool fits(const char *glob, const char *text)
{
	return !glob || (text && !fnmatch(glob, text, FNM_EXTMATCH));
}

static bool applies(const char *group, long before_abi)
{
	static long abi;

	if (!abi)
		abi = syscall(SYS_landlock_create_ruleset, NULL, 0,
			      LANDLOCK_CREATE_RULESET_VERSION);
	return !under_bpf() && (!before_abi || abi < before_abi) &&
	       fits(group, tap_current_group());
}

struct outcome difference_apply(const char *name, struct outcome outcome)
{
	for (const struct difference *it = differences; it < differences + ARRAY_SIZE(differences);
	     it++) {
		if (!applies(it->group, it->before_abi) || !fits(it->name, name) ||
		    !fits(it->rule, outcome.rule))
			continue;
		if (!it->rule_instead)
			return (struct outcome){ it->error == SILENT ? outcome.error : it->error };
		outcome.rule = it->rule_instead;
		break;
	}
	return outcome;
}

const char *difference_refusal(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++)
		if (applies(refusals[i].group, refusals[i].before_abi))
			return refusals[i].words;
	return NULL;
}
