/* SPDX-License-Identifier: MIT */
/* The existing paths at which a policy's rights can change. Between them, rights are inherited. */
#ifndef SBX_PLAN_LANDLOCK_POINTS_H
#define SBX_PLAN_LANDLOCK_POINTS_H

#include "plan/plan.h"
#include "policy/view.h"

#define POINT_SHOWN (1U << 0)  /* stays visible inside a private folder */
#define POINT_PINNED (1U << 1) /* leads to a denied path, so it must not be moved or replaced */
#define POINT_RUNS (1U << 2)   /* Landlock lets it run, though no rule covers it as a whole */
/* It cannot be searched for a denied path, and has to stay that way. */
#define POINT_CLOSED (1U << 3)
#define POINT_MASKED (1U << 4)	 /* though there is a supervisor */
#define POINT_FOLLOWED (1U << 5) /* a symlink that stays visible where its folder is hidden */

struct point {
	char *path;
	unsigned int flags;
	struct view_stat st;
};

struct points {
	struct point *items; /* by plan_compare_paths(), each path once */
	size_t count;
	size_t capacity;
};

/* Also marks as unenforced the rules that no set of existing paths can express. */
int points_collect(struct plan *plan, struct points *points, struct sbx_error *err);
void points_done(struct points *points);
/* The deepest folder that exists and would hold all that PATTERN names. */
void points_find_holder(const struct policy *policy, const struct pattern *pattern,
			char folder[PATH_MAX]);

#endif
