// SPDX-License-Identifier: MIT
/* Which of a checkout's files are committed, and which are left. */
#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/system.h"
#include "workspace/inventory.h"
#include "workspace/overlay/journal.h"
#include "workspace/worktree/job.h"

#define GITLINK "160000 "

/* Git's conversions can make a file look changed as soon as it is checked out. */
static bool is_untouched(const struct inventory *inventory, struct dir_cursor *tree,
			 const char *path)
{
	struct stamp was = inventory_stamp(inventory_find_path(inventory, path)), now;

	return was.mode && !stamp_look(tree, path, &now) && stamp_matches(&was, &now);
}

/* CHANGE is ":MODE MODE ID ID STATUS", from the parent to the index. */
static void add_undoing(struct buffer *undoing, const char *change, const char *path)
{
	const char *id = change + strlen(":100644 100644 ");

	buffer_printf(undoing, "%.6s %.*s\t", change + 1, (int)strcspn(id, " "), id);
	buffer_add_string(undoing, path);
}

static const char *skip(const struct buffer *list, const char *at, int count)
{
	while (count-- && (at = names_next(list, at)))
		;
	return at;
}

/* The user's filter may not run here, and the file must not be committed without it. */
static bool needs_filter(const char *change, const char *filter)
{
	return filter && change[strlen(":100644 1")] == '0' && change[strlen(":100644 ")] == '1' &&
	       strcmp(filter, "unspecified") != 0 && strcmp(filter, "unset") != 0;
}

static int plan_undoing(struct job *job, const struct buffer *changes, const struct buffer *filters,
			struct buffer *undoing)
{
	auto_close int fd = open_exact(AT_FDCWD, job->tree);
	auto_inventory struct inventory inventory = { 0 };
	auto_dir_cursor struct dir_cursor tree = { fd };
	const char *filter = NULL, *path = NULL;
	int ret = inventory_open(job->workspace->folder_fd, &inventory, job->err);

	for (const char *change; !ret && (change = names_next(changes, path)) &&
				 (path = names_next(changes, change));) {
		filter = skip(filters, filter, 3);
		if (is_untouched(&inventory, &tree, path)) {
			add_undoing(undoing, change, path);
		} else if (needs_filter(change, filter)) {
			add_undoing(undoing, change, path);
			job_leave(job, path, "needs a filter");
		}
	}
	return ret;
}

static int hold_back(struct job *job, const struct commit *parent)
{
	auto_buffer struct buffer changes = { 0 };
	auto_buffer struct buffer paths = { 0 };
	auto_buffer struct buffer filters = { 0 };
	auto_buffer struct buffer undoing = { 0 };
	int ret = git_run(&job->seen, GIT_ARGS("diff-index", "--cached", "-z", parent->id, "--"),
			  &changes, job->err);

	if (ret || !changes.size)
		return ret;
	for (const char *path = NULL; (path = skip(&changes, path, 2));)
		buffer_add_string(&paths, path);
	ret = git_feed(&job->seen, GIT_ARGS("check-attr", "-z", "--stdin", "filter"), &paths,
		       &filters, job->err);
	ret = ret ?: plan_undoing(job, &changes, &filters, &undoing);
	if (ret || (!undoing.size && !undoing.failed))
		return ret;
	return git_feed(&job->seen, GIT_ARGS("update-index", "-z", "--index-info"), &undoing, NULL,
			job->err);
}

static int leave_ignored(struct job *job)
{
	auto_buffer struct buffer list = { 0 };
	int ret = git_run(&job->seen,
			  GIT_ARGS("ls-files", "-z", "--others", "--ignored", "--exclude-standard",
				   "--directory", "--no-empty-directory"),
			  &list, job->err);

	for (const char *path = NULL; !ret && (path = names_next(&list, path));)
		job_leave(job, path, "ignored");
	return ret;
}

/* A commit holds nothing of what is in a submodule's folder. */
static int leave_submodules(struct job *job)
{
	auto_buffer struct buffer list = { 0 };
	int ret = git_run(&job->seen, GIT_ARGS("ls-files", "--stage", "-z"), &list, job->err);

	for (const char *line = NULL; !ret && (line = names_next(&list, line));) {
		const char *name = strchr(line, '\t');
		auto_free char *path = NULL;
		auto_closedir DIR *dir = NULL;

		if (!name || strncmp(line, GITLINK, strlen(GITLINK)) != 0)
			continue;
		path = path_join(job->tree, name + 1);
		if (!path)
			return error_memory(job->err);
		dir = file_list(AT_FDCWD, path);
		if (dir && file_list_next(dir))
			job_leave(job, name + 1, "in a submodule");
	}
	return ret;
}

/* The sandbox's own index is not read: it could hide changes, or be made to crash git. */
int worktree_write_tree(struct job *job, const struct commit *parent, struct commit *tree)
{
	int ret = git_run(&job->seen, GIT_ARGS("read-tree", "--reset", parent->id), NULL, job->err);

	ret = ret ?: git_run(&job->seen, GIT_ARGS("add", "--all"), NULL, job->err);
	ret = ret ?: leave_ignored(job) ?: hold_back(job, parent) ?: leave_submodules(job);
	return ret ?: job_get_id(job, &job->seen, GIT_ARGS("write-tree"), false, tree);
}
