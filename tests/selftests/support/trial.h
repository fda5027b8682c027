/* SPDX-License-Identifier: MIT */
/* One test: a call in a sandbox, its errno, its audit record and its control. */
#ifndef SELFTESTS_TRIAL_H
#define SELFTESTS_TRIAL_H

#include "probe.h"

struct outcome {
	int error;
	/* The audit record, if there is an op. With no error, its verdict is "would_deny". */
	const char *op;
	const char *rule;
	/* A glob; by default the call's path. "./" stands for the workspace. */
	const char *target;
};

/* Keeps the macros for initialisers to one line each under clang-format. */
#define BRACED(...)         \
	{                   \
		__VA_ARGS__ \
	}

#define ALLOWED BRACED(0)
#define DENIED(...) BRACED(EACCES, __VA_ARGS__)
#define WOULD_DENY(...) BRACED(0, __VA_ARGS__)
/* Refused by seccomp, a namespace, a mount or the lack of a capability: no hook reports it. */
#define UNREPORTED(error) BRACED(error)
#define MOVE_RULE "link or rename: the rules differ at the new name"
#define NOT_MOVED(...) BRACED(EXDEV, "write", MOVE_RULE, __VA_ARGS__)

struct trial {
	const char *name;
	struct call call;
	struct outcome outcome;
	/* Must succeed outside after a refusal. By default the same call, whose effect then stays.
	 */
	struct call control;
};

void trial_run(struct probe *probe, const struct trial *trial);
#define trials_run(probe, trials) trials_run_count(probe, trials, ARRAY_SIZE(trials))
void trials_run_count(struct probe *probe, const struct trial *trials, size_t count);
/* Ends and frees the probe, and tests that nothing was reported that no trial expected. */
void trials_finish(struct probe *probe);

#endif
