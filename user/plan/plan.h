/* SPDX-License-Identifier: MIT */
/*
 * The client's side of an enforcer: how a host is to enforce a policy, and which rules it cannot.
 */
#ifndef SBX_PLAN_PLAN_H
#define SBX_PLAN_PLAN_H

#include "base/host.h"
#include "policy/index.h"
#include "protocol/spec.h"

struct unenforced {
	char *rule;
	char *why;  /* static */
	bool fatal; /* the user's own rule, which stops a run unless that is best-effort */
};

struct plan {
	/* Set by the caller. */
	const struct host *host;
	const struct policy *policy;
	uint64_t flags; /* SBX_POLICY_* */

	struct spec_header header;
	struct buffer steps;
	struct unenforced *unenforced;
	size_t unenforced_count;
	struct json_object *unenforced_numbers; /* by rule */
	/* Denied names that nothing keeps from being made: a path and its rule, each with a NUL. */
	struct buffer unguarded;
	struct rule_index index; /* only for Landlock */
	char *template;		 /* of its VM. The library sets it, and plan_done() frees it */
	bool needs_table;
	bool scanned; /* it rests on more than policy_is_current() rechecks */
	bool failed;  /* for want of memory */
};

/* Succeeds whatever the unenforced rules. What it looks at is added to the policy's view. */
bool plan_runs_only_modules(const struct plan *plan);
int plan_make(struct plan *plan, struct sbx_error *err);
/* Fails if an unenforced rule forbids running. */
int plan_check(const struct plan *plan, struct sbx_error *err);
/* LAYER, unless it is NULL, is the canonical path of a STEP_LAYER to lay over the workspace. */
int plan_encode(const struct plan *plan, const char *profile, const char *layer,
		struct buffer *spec, struct sbx_error *err);
void plan_done(struct plan *plan);
const struct unenforced *plan_find_unenforced(const struct plan *plan, const char *rule);
static inline bool plan_is_supervised(const struct plan *plan)
{
	return (plan->header.flags & (SPEC_SUPERVISED | SPEC_REVIEWS_ONLY)) == SPEC_SUPERVISED;
}
/* A limit as an unenforced rule names it, such as "limits.memory". */
const char *plan_limit_name(enum limit_kind kind);

/* For the planners. Only the first reason for each rule is kept. */
void plan_add_unenforced(struct plan *plan, const char *rule, bool fatal, const char *why);
/* Whether a rule's literal prefix stays visible inside a private folder. */
bool plan_rule_shows(const struct rule *rule);
/* Whether PATH is on the private file system of a folder like /tmp, with nothing shown above it. */
bool plan_is_private(const struct policy *policy, const char *path);
/* Orders paths so that each is followed at once by all that lies below it. */
int plan_compare_paths(const char *a, const char *b);
/*
 * near_miss.c: marks a user's deny on an absent name as unenforced if a name that is nearly the
 * same is accessible.
 */
void plan_find_near_matches(struct plan *plan);
/* Comes before the enforcer's. */
int plan_for_vm(struct plan *plan, struct sbx_error *err);
int plan_for_bpf(struct plan *plan, struct sbx_error *err);
int plan_for_landlock(struct plan *plan, struct sbx_error *err);

#endif
