// SPDX-License-Identifier: MIT
#include "plan/landlock_grants.h"

#include <string.h>

#include "base/landlock_abi.h"
#include "base/path.h"
#include "plan/landlock_points.h"
#include "policy/pattern.h"
#include "policy/rule.h"
#include "rules/floor.h"

static mode_t type_at(const struct plan *plan, const char *path)
{
	return view_type(plan->policy->view, path);
}

static bool is_plain_folder(const struct plan *plan, const struct pattern *pattern)
{
	return !pattern->glob && type_at(plan, pattern->prefix) == S_IFDIR;
}

static bool grants_reading(const struct rule *rule)
{
	return rule->kind == RULE_READ || rule->kind == RULE_WRITE;
}

/* A preset's deny on a system file that the caller could neither read nor replace anyway. */
static bool is_held_by_modes(const struct plan *plan, const struct pattern *pattern)
{
	char folder[PATH_MAX];

	points_find_holder(plan->policy, pattern, folder);
	return access(folder, W_OK) && errno == EACCES && access(pattern->prefix, R_OK) &&
	       (type_at(plan, pattern->prefix) != S_IFDIR || access(pattern->prefix, X_OK));
}

static bool is_omitted(const struct plan *plan, const struct rule *rule,
		       const struct pattern *pattern)
{
	bool granted = index_decide(&plan->index, pattern->prefix).granted & SBX_RIGHT_READ;

	return granted == (rule->kind == RULE_DENY_READ) &&
	       !plan_is_private(plan->policy, pattern->prefix) && !is_held_by_modes(plan, pattern);
}

/*
 * Adds the exceptions of the read grants, and then the presets' denies in readable trees, each with
 * its NUL. Returns the size of the first part.
 */
static size_t list_omitted(const struct plan *plan, struct buffer *paths)
{
	size_t closed_size;

	for_each_rule(rule, plan->policy)
		for (size_t i = 0; grants_reading(rule) && i < rule->except_count; i++)
			if (is_omitted(plan, rule, &rule->excepts[i]))
				buffer_add_string(paths, rule->excepts[i].prefix);
	closed_size = paths->size;
	for_each_rule(rule, plan->policy)
		for (size_t i = 0; rule->kind == RULE_DENY_READ && i < rule->pattern_count; i++)
			if (is_omitted(plan, rule, &rule->patterns[i]))
				buffer_add_string(paths, rule->patterns[i].prefix);
	return closed_size;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare. */
#define for_each_path(path, paths)                                                               \
	for (const char *path = (paths)->data; (path) && (path) < (paths)->data + (paths)->size; \
	     (path) += strlen(path) + 1)
/* NOLINTEND(bugprone-macro-parentheses) */

struct question {
	const struct plan *plan;
	const char *folder;
};

static bool is_whole_grant(const struct rule *rule, const struct pattern *pattern, void *context)
{
	const struct question *question = context;

	return grants_reading(rule) && is_plain_folder(question->plan, pattern) &&
	       !patterns_cover(rule->excepts, rule->except_count, question->folder);
}

/* Whether one Landlock rule makes all in FOLDER readable, also what is created later. */
static bool reads_all_in(const struct plan *plan, const struct buffer *omitted, const char *folder)
{
	for_each_path(path, omitted)
		if (path_is_within(path, folder))
			return false;
	return plan_is_private(plan->policy, folder) ||
	       index_any_above(&plan->index, folder, is_whole_grant,
			       &(struct question){ plan, folder });
}

/*
 * Omitting PATH means granting the folders above it entry by entry, so they must not be writable.
 */
static bool can_omit(const struct plan *plan, const char *path, const char *previous)
{
	char folder[PATH_MAX];

	if (floor_folder_of(path) >= 0 ||
	    index_decide(&plan->index, path).granted & SBX_RIGHT_WRITE)
		return false;
	snprintf(folder, sizeof(folder), "%s", path);
	while (path_ascend(folder) && !(previous && path_is_within(previous, folder)))
		if (type_at(plan, folder) == S_IFDIR && access(folder, R_OK) &&
		    !access(folder, X_OK))
			return false;
	return true;
}

/* The presets' denies are literal. Their exceptions have a grant or a cover of their own. */
static bool has_denies_for_supervisor(const struct policy *policy)
{
	for_each_rule(rule, policy) {
		if (rule->kind != RULE_DENY_READ)
			continue;
		if (rule->origin == ORIGIN_USER)
			return true;
		for (size_t i = 0; i < rule->pattern_count; i++)
			if (rule->patterns[i].glob)
				return true;
	}
	return false;
}

/* A Landlock rule stays with a file, so only a folder's outlasts what an editor or git does. */
static bool landlock_holds_grant(const struct plan *plan, const struct buffer *omitted,
				 const struct rule *rule, const struct pattern *pattern)
{
	char folder[PATH_MAX];

	if (is_plain_folder(plan, pattern) || (rule->origin != ORIGIN_USER && !pattern->glob))
		return true;
	points_find_holder(plan->policy, pattern, folder);
	return reads_all_in(plan, omitted, folder);
}

static bool landlock_holds_reading(const struct plan *plan)
{
	auto_buffer struct buffer omitted = { 0 };
	const char *previous = NULL;

	if (has_denies_for_supervisor(plan->policy))
		return false;
	list_omitted(plan, &omitted);
	/* In an image, the folders above any path are writable. */
	if (plan->policy->image && omitted.size)
		return false;
	for_each_path(path, &omitted) {
		if (!can_omit(plan, path, previous))
			return false;
		previous = path;
	}
	for_each_rule(rule, plan->policy)
		for (size_t i = 0; grants_reading(rule) && i < rule->pattern_count; i++)
			if (!landlock_holds_grant(plan, &omitted, rule, &rule->patterns[i]))
				return false;
	return !omitted.failed;
}

void grants_choose_level(struct plan *plan)
{
	const struct policy *policy = plan->policy;
	bool audits = policy->flags & SBX_TABLE_AUDIT;
	uint32_t *flags = &plan->header.flags;

	*flags |= SPEC_SUPERVISED | (policy->flags & SBX_TABLE_EXEC_DENY ? SPEC_EXEC_DENY : 0);
	if (audits)
		*flags &= ~SPEC_EXEC_ALLOW;
	if (audits || plan->flags & SBX_POLICY_EXPLAIN || !landlock_holds_reading(plan))
		*flags |= SPEC_SUPERVISE_READS;
	for_each_rule(rule, policy) {
		if (rule->kind == RULE_NET_UNIX && !audits &&
		    plan->host->landlock_abi >= LANDLOCK_ABI_UNIX)
			*flags |= SPEC_SOCKET_RULES;
		for (size_t i = 0; grants_reading(rule) && i < rule->pattern_count; i++)
			if (rule_rights(rule, &rule->patterns[i]) & SBX_RIGHT_DEV_READ &&
			    floor_folder_of(rule->patterns[i].prefix) < 0)
				*flags |= SPEC_DEVICES;
	}
}

struct granter {
	struct plan *plan;
	struct buffer omitted;
	bool reads_supervised;
	bool has_denies;
	size_t last_step[STEP_KINDS]; /* where it lies, plus 1 */
};

/*
 * The worker opens the path by name. The step also identifies the file, so that replacing it gives
 * another bucket.
 */
static void add_step(struct granter *granter, enum step_kind kind, unsigned int rights,
		     const char *path)
{
	struct buffer *steps = &granter->plan->steps;
	size_t *last_at = &granter->last_step[kind];
	const struct step *last = *last_at ? (struct step *)(steps->data + *last_at - 1) : NULL;
	struct view_stat st = { 0 };

	if (steps->failed || (last && last->flags == rights && !strcmp(last->path, path)))
		return;
	if (kind == STEP_BOUND)
		view_lstat(granter->plan->policy->view, path, &st);
	*last_at = steps->size + 1;
	spec_add_step(steps, &(struct step){ kind, rights, 0, st.device, st.inode }, path);
}

/* Where the supervisor opens files for reading, commands need the right only to run them. */
static void grant_reading(struct granter *granter, const struct rule *rule,
			  const struct pattern *pattern)
{
	const struct plan *plan = granter->plan;
	char folder[PATH_MAX];

	if (granter->reads_supervised && (pattern->glob || rule->kind == RULE_WRITE) &&
	    strcmp(pattern->prefix, plan->policy->workspace) != 0) {
		points_find_holder(plan->policy, pattern, folder);
		add_step(granter, STEP_GRANT, SBX_RIGHT_READ, folder);
	} else if (granter->reads_supervised ||
		   (!pattern->glob &&
		    !(index_decide(&plan->index, pattern->prefix).denied & SBX_RIGHT_READ))) {
		add_step(granter, STEP_GRANT, SBX_RIGHT_READ, pattern->prefix);
	}
}

/*
 * Grants the supervisor the parent of a granted folder, so that a command can remove the folder and
 * make it again.
 */
static void bound_writing(struct granter *granter, const struct rule *rule,
			  const struct pattern *pattern)
{
	const struct plan *plan = granter->plan;
	char folder[PATH_MAX];
	bool stays;

	points_find_holder(plan->policy, pattern, folder);
	stays = rule->origin != ORIGIN_USER || !strcmp(pattern->prefix, plan->policy->workspace) ||
		!(granter->reads_supervised || reads_all_in(plan, &granter->omitted, folder));
	if (stays && is_plain_folder(plan, pattern))
		snprintf(folder, sizeof(folder), "%s", pattern->prefix);
	add_step(granter, STEP_BOUND, SBX_RIGHT_WRITE, folder);
	/* Landlock refuses a move into a folder that has more rights, as a socket's would. */
	if (plan->header.flags & SPEC_SOCKET_RULES)
		add_step(granter, STEP_BOUND, SBX_RIGHT_UNIX, folder);
}

/* A command's own right serves a datagram that is sent without connect(). */
static void grant_socket(struct granter *granter, const struct pattern *pattern)
{
	const struct plan *plan = granter->plan;
	char folder[PATH_MAX];

	points_find_holder(plan->policy, pattern, folder);
	add_step(granter, STEP_BOUND, SBX_RIGHT_UNIX, folder);
	if (!pattern->glob &&
	    !(granter->has_denies && type_at(plan, pattern->prefix) != S_IFSOCK) &&
	    !(index_decide(&plan->index, pattern->prefix).denied & SBX_RIGHT_UNIX))
		add_step(granter, STEP_GRANT, SBX_RIGHT_UNIX, pattern->prefix);
}

static void grant_pattern(struct granter *granter, const struct rule *rule,
			  const struct pattern *pattern)
{
	if (grants_reading(rule))
		grant_reading(granter, rule, pattern);
	if (rule->kind == RULE_WRITE)
		bound_writing(granter, rule, pattern);
	if (rule->kind == RULE_NET_UNIX)
		grant_socket(granter, pattern);
}

void grants_add_steps(struct plan *plan)
{
	struct granter granter = { plan,
				   { 0 },
				   plan->header.flags & SPEC_SUPERVISE_READS,
				   has_denies_for_supervisor(plan->policy) };
	size_t closed_size;

	if (plan->policy->flags & SBX_TABLE_AUDIT) {
		add_step(&granter, STEP_GRANT, SBX_RIGHT_READ, "/");
		add_step(&granter, STEP_BOUND, SBX_RIGHT_WRITE, "/");
		add_step(&granter, STEP_BOUND, SBX_RIGHT_UNIX, "/");
		return;
	}
	closed_size = granter.reads_supervised ? 0 : list_omitted(plan, &granter.omitted);
	plan->header.flags |= closed_size ? SPEC_SUPERVISE_LISTS : 0;
	for_each_path(path, &granter.omitted)
		add_step(&granter, STEP_OMIT,
			 path < granter.omitted.data + closed_size ? OMIT_UNLISTED : 0, path);
	for_each_rule(rule, plan->policy)
		for (size_t i = 0; i < rule->pattern_count; i++)
			grant_pattern(&granter, rule, &rule->patterns[i]);
	plan->failed |= granter.omitted.failed;
	buffer_done(&granter.omitted);
}
