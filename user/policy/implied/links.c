// SPDX-License-Identifier: MIT
#include "policy/implied/links.h"

#include <string.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "base/file.h"
#include "base/path.h"
#include "policy/pattern.h"
#include "policy/rule.h"

/* A folder is searched once for each state in which the glob arrives, so cycles end. */
struct folder {
	UT_hash_handle hh;
	uint64_t reached; /* as in struct match, or 0 inside a match. The key starts here. */
	char real[];
};

struct search {
	struct resolver *resolver;
	const struct pattern *pattern;
	struct rule *targets;
	bool matches_inside;	/* it was written with "**" at its end */
	struct folder *folders; /* in the order of their search */
};

static int deny_target(const struct search *search, const char *real)
{
	struct rule *targets = search->targets;

	if (!strcmp(real, "/dev/null") || pattern_match(search->pattern, real).covers)
		return 0;
	if (targets->pattern_count == LINKS_TARGETS_MAX)
		return error_set(search->resolver->err, SBX_ERR_LIMIT,
				 "its symlinks lead to more than %d places", LINKS_TARGETS_MAX);
	if (patterns_add(&targets->patterns, &targets->pattern_count, real, NULL))
		return error_memory(search->resolver->err);
	return 0;
}

static int add_folder(struct search *search, const char *real, uint64_t reached)
{
	size_t size = strlen(real);
	struct folder *folder, *known;

	if (path_is_within(real, "/proc") || path_is_within(real, "/sys") ||
	    !S_ISDIR(view_type(search->resolver->view, real)))
		return 0;
	folder = calloc(1, sizeof(*folder) + size + 1);
	if (!folder)
		return error_memory(search->resolver->err);
	folder->reached = reached;
	memcpy(folder->real, real, size);
	size += sizeof(reached);
	HASH_FIND(hh, search->folders, &folder->reached, size, known);
	if (!known)
		HASH_ADD_KEYPTR(hh, search->folders, &folder->reached, size, folder);
	if (folder->hh.tbl)
		return 0;
	free(folder);
	return known ? 0 : error_memory(search->resolver->err);
}

static int visit(struct search *search, const struct folder *folder, const struct dirent *item)
{
	struct view *view = search->resolver->view;
	const struct match match = glob_match(search->pattern->glob, folder->reached, item->d_name);
	const bool matches = !folder->reached || match.covers;
	auto_free char *real = NULL;
	mode_t type = DTTOIF(item->d_type);
	int ret = 0;

	if (!matches && (!match.reached || S_ISREG(type)))
		return 0;
	real = path_join(folder->real, item->d_name);
	if (!real)
		return error_memory(search->resolver->err);
	type = type ?: view_type(view, real);
	if (S_ISLNK(type)) {
		auto_free char *link = take_ptr(&real);

		real = view_resolve(view, link);
		if (!real)
			return view_check(view, search->resolver->err);
	}
	if (matches && (S_ISLNK(type) || folder->reached))
		ret = deny_target(search, real);
	/* A virtual environment named .env has a link to the system's Python. */
	if (ret || S_ISREG(type) || (matches && !search->matches_inside))
		return ret;
	/* A link back up the tree could lead to the whole disk. */
	if (path_is_within(folder->real, real) || path_is_within(search->pattern->prefix, real))
		return 0;
	return add_folder(search, real, matches ? 0 : match.reached);
}

static int search_folder(struct search *search, const struct folder *folder)
{
	struct resolver *resolver = search->resolver;
	auto_closedir DIR *dir = view_open_folder(resolver->view, folder->real);
	int ret = 0;

	if (file_is_closed_by_owner(folder->real))
		return error_set(
			resolver->err, SBX_ERR_FORBIDDEN,
			"the mode of your folder %.600s keeps it from being searched for symlinks",
			folder->real);
	for (const struct dirent *item; !ret && dir && (item = file_list_next(dir));) {
		if (++resolver->searched_names > LINKS_NAMES_MAX)
			return error_set(resolver->err, SBX_ERR_LIMIT,
					 "there are more than %d names to search for symlinks",
					 LINKS_NAMES_MAX);
		ret = visit(search, folder, item);
	}
	return ret;
}

static int search_pattern(struct search *search)
{
	int ret = add_folder(search, search->pattern->prefix, GLOB_START);
	struct folder *folder, *next;

	for (folder = search->folders; !ret && folder; folder = folder->hh.next)
		ret = search_folder(search, folder);
	folder = search->folders;
	HASH_CLEAR(hh, search->folders);
	for (; folder; folder = next) {
		next = folder->hh.next;
		free(folder);
	}
	return ret;
}

int links_add_rule(struct resolver *resolver)
{
	struct policy *policy = resolver->policy;
	const struct rule denied = policy->rules[policy->rule_count - 1];
	struct search search = { resolver,
				 .matches_inside = !strcmp(strchr(denied.text, 0) - 2, "**") };
	int ret = 0;

	search.targets = policy_add_rule(policy, denied.kind, denied.origin,
					 "%s (through a symlink)", denied.text);
	if (!search.targets)
		return error_memory(resolver->err);
	for (size_t i = 0; !ret && i < denied.pattern_count; i++) {
		search.pattern = &denied.patterns[i];
		if (search.pattern->glob)
			ret = search_pattern(&search);
	}
	if (!search.targets->pattern_count)
		rule_done(&policy->rules[--policy->rule_count]);
	return ret;
}
