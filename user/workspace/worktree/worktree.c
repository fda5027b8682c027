// SPDX-License-Identifier: MIT
/* Starting a worktree. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/system.h"
#include "workspace/inventory.h"
#include "workspace/worktree/job.h"

static int find_base(struct job *job, const struct gitrepo *repo)
{
	auto_free char *head = gitrepo_name_head(&job->entry, repo->folder);
	struct commit taken = { "" };
	int ret = head ? job_peel(job, &job->real, head, "commit", &job->base) : 0;

	if (!ret && !job->base.id[0]) {
		ret = error_set(job->err, SBX_ERR_INVALID,
				"the repository at %s has no commit at HEAD", repo->top);
		error_hint(job->err,
			   "make a first commit, or `git repack -a` if the repository borrows "
			   "objects; or use an overlay workspace");
	}
	ret = ret ?: job_peel(job, &job->real, job->entry.ref, "commit", &taken);
	if (!ret && taken.id[0])
		return error_set(job->err, SBX_ERR_INVALID, "the branch %s exists already",
				 job->entry.ref + strlen(HEADS));
	return ret;
}

static int check_out(struct job *job)
{
	struct git_scope git = job->real;
	auto_close int tree_fd = -1;
	struct overlay_folders folders;
	int ret;

	if (mkdir(job->tree, 0777) < 0)
		return error_system(job->err, errno, "cannot make %s", job->tree);
	git.tree = job->tree;
	ret = git_run(&git, GIT_ARGS("read-tree", "--reset", "-u", job->base.id), NULL, job->err);
	tree_fd = open_exact(AT_FDCWD, job->tree);
	if (ret)
		return ret;
	folders = (struct overlay_folders){ tree_fd, job->workspace->folder_fd };
	return inventory_finish(inventory_begin(&folders), job->err);
}

/* The commit may lack the folder, or have a symlink there that would move the workspace. */
static int make_subfolder(const struct job *job, const char *below, char **path)
{
	auto_buffer struct buffer made = { 0 };

	buffer_add_text(&made, job->tree);
	for (size_t size; *(below += strspn(below, "/")); below += size) {
		struct stat st;

		size = strcspn(below, "/");
		buffer_printf(&made, "/%.*s", (int)size, below);
		if (made.failed)
			break;
		if ((mkdir(made.data, 0777) < 0 && errno != EEXIST) || lstat(made.data, &st) < 0)
			return error_system(job->err, errno, "cannot make %s", made.data);
		if (!S_ISDIR(st.st_mode) || (size == 4 && !strncmp(below, ".git", size)))
			return error_set(job->err, SBX_ERR_INVALID, "%s is not a folder at HEAD",
					 job->workspace->origin);
	}
	*path = buffer_take(&made);
	return *path ? 0 : error_memory(job->err);
}

static int provision(struct workspace *workspace, struct provision *out, struct sbx_error *err)
{
	auto_cleanup(gitrepo_done) struct gitrepo repo = { 0 };
	auto_job struct job job = JOB(workspace, err);
	auto_free char *path = NULL;
	int ret = gitrepo_find(workspace->origin, &repo, err);

	ret = ret ?: job_open(&job, repo.common);
	ret = ret ?: gitrepo_share(repo.common, job.real.folder, err);
	if (ret)
		return ret;
	job.entry.reftable = gitrepo_has_reftable(job.real.folder);
	ret = find_base(&job, &repo) ?: worktree_take_settings(&job, &repo) ?: check_out(&job);
	if (ret && !faccessat(job.real.common_fd, "objects/info/alternates", F_OK, 0))
		error_hint(err,
			   "objects that are borrowed from another repository are out of reach: "
			   "run git repack -a, and remove objects/info/alternates");
	ret = ret ?: make_subfolder(&job, workspace->origin + strlen(repo.top), &path);
	ret = ret ?: job_register(&job);
	/* The branch keeps the objects that the sandbox borrows from being pruned. */
	ret = ret ?: job_set_ref(&job, job.entry.ref, &job.base);
	ret = ret ?: worktree_make_own(&job);
	if (ret)
		return ret;
	out->path = take_ptr(&path);
	return 0;
}

const struct provider worktree_provider = { "worktree", provision, worktree_release,
					    worktree_discard };
