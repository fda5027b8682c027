// SPDX-License-Identifier: MIT
/* The table enforces every rule. Mounts only keep paths visible inside the private folders. */
#include "plan/plan.h"

#include "base/path.h"
#include "policy/view.h"
#include "rules/floor.h"

static void consider(struct buffer *paths, const char *path)
{
	if (floor_hides(path))
		buffer_add(paths, &path, sizeof(path));
}

static int compare(const void *a, const void *b)
{
	return plan_compare_paths(*(const char *const *)a, *(const char *const *)b);
}

static bool needs_reviews(const struct policy *policy)
{
	for (size_t i = 0; i < policy->rule_count; i++)
		if (policy->rules[i].kind == RULE_GUARD_NAMES)
			return !(policy->flags & SBX_TABLE_AUDIT);
	return false;
}

int plan_for_bpf(struct plan *plan, struct sbx_error *err)
{
	const struct policy *policy = plan->policy;
	auto_buffer struct buffer list = { 0 };
	const char *shown = NULL;
	const char **paths;
	size_t count;

	plan->needs_table = true;
	if (plan->host->supervises && !(plan->flags & SBX_POLICY_NO_SUPERVISOR) &&
	    (needs_reviews(policy) || policy->asks || policy->image))
		plan->header.flags |= SPEC_SUPERVISED | SPEC_REVIEWS_ONLY;
	consider(&list, policy->workspace);
	for_each_rule(rule, policy)
		for (size_t i = 0; plan_rule_shows(rule) && i < rule->pattern_count; i++)
			consider(&list, rule->patterns[i].prefix);
	if (list.failed)
		return error_memory(err);
	paths = (const char **)list.data;
	count = list.size / sizeof(*paths);
	if (count)
		qsort(paths, count, sizeof(*paths), compare);
	for (size_t i = 0; i < count; i++) {
		struct view_stat st;

		if ((shown && path_is_within(paths[i], shown)) ||
		    view_lstat(policy->view, paths[i], &st) || !st.type || st.type == S_IFLNK)
			continue;
		shown = paths[i];
		spec_add_step(&plan->steps,
			      &(struct step){ STEP_SHOW, SHOW_WRITABLE, 0, st.device, st.inode },
			      shown);
	}
	return 0;
}
