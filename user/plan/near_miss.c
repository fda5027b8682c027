// SPDX-License-Identifier: MIT
/*
 * Finds mistyped denies: one on "~/documents" or "~/Documents " is enforced, but protects nothing
 * that its author meant.
 */
#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "plan/plan.h"
#include "policy/rule.h"
#include "policy/view.h"

/* In all folders together. A policy with enough absent names to reach it was not typed by hand. */
#define ENTRIES_MAX 50000

/* Sets *SIZE to that of NAME without the spaces around it. */
static const char *trim(const char *name, size_t *size)
{
	for (; *size && isspace((unsigned char)*name); --*size)
		name++;
	while (*size && isspace((unsigned char)name[*size - 1]))
		--*size;
	return name;
}

static bool is_near(const char *name, size_t size, const char *other)
{
	size_t other_size = strlen(other);

	name = trim(name, &size);
	other = trim(other, &other_size);
	return size == other_size && !strncasecmp(name, other, size);
}

/*
 * Returns PATH with its first absent name replaced by a near one, which the caller frees, or NULL.
 */
static char *find_near(const struct policy *policy, const char *path, long *budget)
{
	auto_free char *folder = strdup(path);
	auto_closedir DIR *dir = NULL;
	const struct dirent *entry;
	const char *name;
	char *near;

	while (folder && !view_type(policy->view, folder) && path_ascend(folder))
		;
	if (!folder || !strcmp(folder, path) || (*budget -= ENTRIES_MAX / 500) < 0)
		return NULL;
	name = path + strlen(folder) + !!folder[1];
	dir = file_list(AT_FDCWD, folder);
	while (dir && --*budget > 0 && (entry = file_list_next(dir))) {
		if (!is_near(name, strcspn(name, "/"), entry->d_name))
			continue;
		if (asprintf(&near, "%.*s%s%s", (int)(name - path), path, entry->d_name,
			     name + strcspn(name, "/")) < 0)
			return NULL;
		return near;
	}
	return NULL;
}

static bool stays_open(const struct policy *policy, const struct rule *rule, const char *path)
{
	const unsigned int rights = policy_rights(policy, path);

	if (rule->kind == RULE_KEEP)
		return rights & SBX_RIGHT_WRITE && rights & SBX_RIGHT_NAME;
	if (rule->kind == RULE_EXEC_DENY)
		return rights & SBX_RIGHT_EXEC;
	return rights & rule_infos[rule->kind].rights & (SBX_RIGHT_READ | SBX_RIGHT_WRITE);
}

void plan_find_near_matches(struct plan *plan)
{
	const struct policy *policy = plan->policy;
	long budget = ENTRIES_MAX;

	for_each_rule(rule, policy) {
		auto_buffer struct buffer why = { 0 };
		auto_free char *near = NULL;

		if (rule->origin == ORIGIN_USER && rule_infos[rule->kind].denies &&
		    rule->pattern_count)
			near = find_near(policy, rule->patterns->prefix, &budget);
		if (!near || !view_type(policy->view, near) || !stays_open(policy, rule, near))
			continue;
		buffer_printf(&why, "that name does not exist, but \"%s\" does, and stays open",
			      near);
		plan_add_unenforced(plan, rule->text, true, why.data ?: "");
	}
}
