// SPDX-License-Identifier: MIT
#include "rules/git/review.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include <sbx_table.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "rules/git/inert.h"

#define POINTER_LABEL "gitdir: "
#define UP "../"

enum git_file git_file_kind(const char *path)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;

	if (!strcmp(name, "config") || !strcmp(name, "config.worktree"))
		return GIT_FILE_SETTINGS;
	if (!strcmp(name, "config" GIT_LOCK) || !strcmp(name, "config.worktree" GIT_LOCK))
		return GIT_FILE_LOCK;
	if (!strcmp(name, ".git"))
		return GIT_FILE_POINTER;
	return strcmp(name, "commondir") ? GIT_FILE_OTHER : GIT_FILE_COMMON;
}

static bool refuse(struct git_review *review, const char *why)
{
	snprintf(review->why, sizeof(review->why), "%s", why);
	return false;
}

/* Sets OUT to PATH, which starts in the reviewed file's folder. */
static bool locate(const struct git_review *review, const char *path, char out[PATH_MAX])
{
	int size = *path == '/' ? snprintf(out, PATH_MAX, "%s", path)
				: snprintf(out, PATH_MAX, "%s/../%s", review->path, path);

	path_normalise(out);
	return size < PATH_MAX;
}

static unsigned int rights_in(const struct git_review *review, const char *folder, const char *name)
{
	char path[PATH_MAX + 32];

	snprintf(path, sizeof(path), "%s/%s", folder[1] ? folder : "", name);
	return review->rights(review->context, path);
}

static bool can_fill(const struct git_review *review, const char *folder, const char *name)
{
	const unsigned int both = SBX_RIGHT_WRITE | SBX_RIGHT_FILL;

	return (rights_in(review, folder, name) & both) == both;
}

/* Whether git can work in FOLDER, and will find nothing there that the sandbox chose. */
static bool is_guarded_folder(const struct git_review *review, const char *folder)
{
	return can_fill(review, folder, "ORIG_HEAD") && !can_fill(review, folder, "commondir") &&
	       !can_fill(review, folder, "hooks/update");
}

static bool are_equal(const struct git_config *a, const struct git_config *b)
{
	return !strcmp(a->section, b->section) && !strcmp(a->key, b->key) &&
	       a->has_value == b->has_value && !strcmp(a->value, b->value);
}

/* Whether TEXT has that entry anywhere. SPARE is overwritten. */
static bool has_entry(const char *text, size_t size, const struct git_config *entry,
		      struct git_config *spare)
{
	int item;

	git_config_init(spare, text, size);
	while ((item = git_config_next(spare)) > GIT_END)
		if (item == GIT_ENTRY && are_equal(spare, entry))
			return true;
	return false;
}

/*
 * The path in a submodule's core.worktree could be swapped for a symlink to anywhere. Git also
 * finds the checkout through its .git file, so a new core.worktree is dropped.
 */
static bool is_submodule_tree(const struct git_review *review, const struct git_config *entry)
{
	return git_config_is(entry, "core", "worktree") && !git_config_subsection(entry) &&
	       (strstr(review->path, ".git/modules/") || strstr(review->path, ".git/worktrees/"));
}

/* Moves to the next entry that is not inert. With OUT, it writes the items that it passes. */
static int next_weighty(const struct git_review *review, struct git_config *config,
			struct git_text *out, struct git_config *spare)
{
	int item;

	while ((item = git_config_next(config)) > GIT_END) {
		bool is_tree = item == GIT_ENTRY && is_submodule_tree(review, config);

		if (out &&
		    (!is_tree || has_entry(review->before, review->before_size, config, spare)))
			git_config_write(config, item, out);
		if (item == GIT_ENTRY && !is_tree && !git_is_inert(config))
			break;
	}
	return item;
}

static bool refuse_key(struct git_review *review, const struct git_config *entry)
{
	snprintf(review->why, sizeof(review->why),
		 "git settings: %.160s.%.80s may not change here; see fs.allow_git_config",
		 entry->section, entry->key);
	return false;
}

/* The other entries must be the same, and in the same order, since a later one wins. */
static bool review_settings(struct git_review *review)
{
	struct git_config old, new, spare;

	git_config_init(&old, review->before, review->before_size);
	git_config_init(&new, review->after, review->after_size);
	for (;;) {
		int had = next_weighty(review, &old, NULL, NULL);
		int has = next_weighty(review, &new, &review->out, &spare);

		if (had < 0 || has < 0)
			return refuse(review, "git settings: the file is not in git's syntax");
		if (!had && !has)
			return true;
		if (had && has && are_equal(&old, &new))
			continue;
		if (has && !(had && has_entry(review->before, review->before_size, &new, &spare)))
			return refuse_key(review, &new);
		return refuse_key(review, &old);
	}
}

/* Whether no symlink can come to lie on the way to FOLDER, after its first SKIP bytes. */
static bool stays_in_place(const struct git_review *review, const char *folder, size_t skip)
{
	const unsigned int all = SBX_RIGHT_WRITE | SBX_RIGHT_SYMLINK | SBX_RIGHT_POINT;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", folder);
	for (; strlen(path) > skip && path[1]; path_ascend(path))
		if ((review->rights(review->context, path) & all) == all)
			return false;
	return true;
}

/*
 * The pointer's own folder can be moved. So a relative path may only climb, and then go straight
 * into a git folder. Returns how much of FOLDER is above that, or -1.
 */
static int write_climb(struct git_review *review, const char *folder)
{
	char above[PATH_MAX];
	size_t size, name;

	snprintf(above, sizeof(above), "%s", review->path);
	for (path_ascend(above); !path_is_within(folder, above) && path_ascend(above);)
		git_text_add(&review->out, UP, strlen(UP));
	size = above[1] ? strlen(above) : 0;
	name = folder[size] ? strcspn(folder + size + 1, "/") : 0;
	return name >= 4 && !strncmp(folder + size + 1 + name - 4, ".git", 4) ? (int)size : -1;
}

static bool review_pointer(struct git_review *review)
{
	size_t label = strlen(POINTER_LABEL), size = review->after_size;
	char given[PATH_MAX], folder[PATH_MAX];
	int above = -1;

	while (size && (review->after[size - 1] == '\n' || review->after[size - 1] == '\r'))
		size--;
	if (size <= label || size >= PATH_MAX || strncmp(review->after, POINTER_LABEL, label) != 0)
		return refuse(review, "git pointer: the file is not in git's syntax");
	snprintf(given, sizeof(given), "%.*s", (int)(size - label), review->after + label);
	if (!locate(review, given, folder) || strpbrk(folder, "\r\n") ||
	    !is_guarded_folder(review, folder))
		return refuse(review, "git pointer: it must lead to a protected git folder");
	git_text_add(&review->out, POINTER_LABEL, label);
	if (*given != '/' || !stays_in_place(review, folder, 0))
		above = write_climb(review, folder);
	if (above < 0)
		review->out.size = label;
	if (!stays_in_place(review, folder, above < 0 ? 0 : above))
		return refuse(review, "git pointer: a symlink could be put on its way");
	git_text_add(&review->out, folder + above + 1, strlen(folder + above + 1));
	git_text_add(&review->out, "\n", 1);
	return true;
}

bool git_may_share(const struct git_review *review)
{
	const char *worktrees = "/worktrees";
	char folder[PATH_MAX];

	return locate(review, "..", folder) && strlen(folder) > strlen(worktrees) &&
	       !strcmp(folder + strlen(folder) - strlen(worktrees), worktrees) &&
	       path_ascend(folder) && is_guarded_folder(review, folder);
}

static bool review_common(struct git_review *review)
{
	size_t size = strlen(GIT_COMMON_FOLDER);

	if (!git_may_share(review) || review->after_size != size ||
	    memcmp(review->after, GIT_COMMON_FOLDER, size) != 0)
		return refuse(review,
			      "git pointer: only a linked worktree has a commondir, of ../..");
	git_text_add(&review->out, GIT_COMMON_FOLDER, size);
	return true;
}

bool git_review(struct git_review *review)
{
	bool passed;

	review->out.size = 0;
	switch (git_file_kind(review->path)) {
	case GIT_FILE_SETTINGS:
		passed = review_settings(review);
		break;
	case GIT_FILE_POINTER:
		passed = review_pointer(review);
		break;
	case GIT_FILE_COMMON:
		passed = review_common(review);
		break;
	default:
		return refuse(review, "git would run it, or take its folder for a repository");
	}
	return passed && (review->out.size <= review->out.room ||
			  refuse(review, "git settings: the file is too large"));
}
