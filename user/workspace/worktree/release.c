// SPDX-License-Identifier: MIT
/* Ending a worktree: its work goes to its branch, and what cannot go there is named. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/field.h"
#include "workspace/tree_entry.h"
#include "workspace/worktree/gitfile.h"
#include "workspace/worktree/job.h"
#include "workspace/worktree/tidy.h"

/* Exists once a release has reported the branch, which is the user's from then on. */
#define DELIVERED "delivered"
/* Further refs that the sandbox changed are taken to hold work. */
#define REFS_EXAMINED_MAX 200

/* The tip of the work, and commits that lie beside it. */
struct work {
	struct commit tip;
	struct commit earlier; /* which the sandbox left behind on its branch */
	struct commit moved;   /* to which the real branch was moved meanwhile */
};

static bool same(const struct commit *one, const struct commit *other)
{
	return !strcmp(one->id, other->id);
}

static bool is_delivered(const struct job *job)
{
	return !faccessat(job->workspace->folder_fd, DELIVERED, F_OK, 0);
}

static int delete_branch(const struct job *job)
{
	struct git_scope git = job->real;
	int ret;

	git.deletes_refs = true;
	ret = git_run(&git, GIT_ARGS("update-ref", "--no-deref", "-d", job->entry.ref), NULL,
		      job->err);
	if (!ret)
		gitrepo_remove_reflog(&job->entry);
	return ret;
}

/* The commit that the sandbox had checked out. It may have left nothing that makes sense. */
static int find_head(const struct job *job, const struct commit *branch, struct commit *out)
{
	const struct gitrepo_entry own = { .reftable = false };
	auto_free char *head = job->is_linked
				       ? gitrepo_name_head(&job->entry, job->texts[TEXT_ENTRY].data)
				       : gitrepo_name_head(&own, job->texts[TEXT_OWN].data);
	int ret = 0;

	if (head && strcmp(head, job->entry.ref) != 0)
		ret = job_peel(job, &job->seen, head, "commit", out);
	if (!out->id[0])
		*out = branch->id[0] ? *branch : job->base;
	return ret;
}

/* Moves TIP to a new commit if the files differ from it. */
static int commit_files(struct job *job, struct commit *tip)
{
	auto_buffer struct buffer message = { 0 };
	struct commit before, after;
	int ret = worktree_write_tree(job, tip, &after)
			  ?: job_peel(job, &job->seen, tip->id, "tree", &before);

	if (ret || same(&before, &after))
		return ret;
	buffer_printf(&message, "Work of sandbox %s%s", job->workspace->id,
		      job->workspace->torn ? ", whose files a crash may have torn" : "");
	if (message.failed)
		return error_memory(job->err);
	return job_get_id(job, &job->seen,
			  GIT_ARGS("commit-tree", "-p", tip->id, "-m", message.data, after.id),
			  false, tip);
}

/* Commits on BRANCH are not dropped: TIP moves forward to them, or else they go into BESIDE. */
static int keep_branch(const struct job *job, const struct commit *branch, struct commit *tip,
		       struct commit *beside)
{
	struct commit fork;
	int ret;

	if (!branch->id[0] || same(branch, &job->base) || same(branch, tip))
		return 0;
	ret = job_get_id(job, &job->seen, GIT_ARGS("merge-base", branch->id, tip->id), true, &fork);
	if (ret || same(&fork, branch))
		return ret;
	if (same(&fork, tip) || same(tip, &job->base))
		*tip = *branch;
	else
		*beside = *branch;
	return 0;
}

static void list_tips(const struct work *work, const char *sign, struct buffer *out)
{
	const struct commit *tips[] = { &work->tip, &work->earlier, &work->moved };

	for (size_t i = 0; i < ARRAY_SIZE(tips); i++)
		if (tips[i]->id[0])
			buffer_printf(out, "%s%s\n", sign, tips[i]->id);
}

/* Returns whether the object ID leads to one that KNOWN, a list for rev-list, does not. */
static int holds_more(const struct job *job, const char *id, const struct buffer *known)
{
	auto_buffer struct buffer found = { 0 };
	int ret = git_feed(
		&job->seen,
		GIT_ARGS("rev-list", "--ignore-missing", "--objects", "-n1", id, "--stdin"), known,
		&found, job->err);

	return ret ?: found.size > 0;
}

/*
 * Both lists have a line for each ref, sorted by name. Returns whether *FIRST has LINE, and moves
 * *FIRST past it.
 */
static bool was_there(const char **first, const char *line)
{
	const char *name = strchrnul(line, ' ');
	size_t size = strlen(line);

	for (const char *end; (end = strchr(*first, '\n')); *first = end + 1) {
		const char *other = strchrnul(*first, ' ');

		if (!strncmp(*first, line, size) && *first + size == end)
			return true;
		if (other > end || strncmp(other, name, end - other) > 0)
			break;
	}
	return false;
}

/* Stashes, tags and other branches stay in the sandbox's repository. */
static int leave_refs(struct job *job, const struct work *work)
{
	auto_buffer struct buffer first = { 0 };
	auto_buffer struct buffer last = { 0 };
	auto_buffer struct buffer known = { 0 };
	int ret = git_run(&job->seen, GIT_ARGS("for-each-ref", "--format=%(objectname) %(refname)"),
			  &last, job->err);
	const char *unpassed;
	size_t examined = 0;

	gitfile_read(job->workspace->folder, FIRST_REFS, &first);
	unpassed = first.data ?: "";
	list_tips(work, "^", &known);
	for (const char *line = unpassed; strchr(line, '\n'); line = strchr(line, '\n') + 1)
		buffer_printf(&known, "^%.*s\n", (int)strcspn(line, " \n"), line);
	for (char *rest = last.data, *line; ret >= 0 && (line = strsep(&rest, "\n"));) {
		char *name = strchr(line, ' ');

		if (!name || was_there(&unpassed, line) ||
		    !strncmp(name, " refs/remotes/", strlen(" refs/remotes/")))
			continue;
		*name++ = '\0';
		ret = examined++ < REFS_EXAMINED_MAX ? holds_more(job, line, &known) : 1;
		if (ret > 0)
			job_leave(job, name, "commits of its own");
	}
	return ret < 0 ? ret : 0;
}

static int find_work(struct job *job, const struct commit *real, struct work *work)
{
	auto_cleanup(tidy_done) struct tidy tidy = { job->tree, job->workspace->folder_fd };
	struct commit branch;
	int ret = tidy_tree(&tidy, job->err) ?: worktree_open_own(job);

	ret = ret ?: job_peel(job, &job->seen, job->entry.ref, "commit", &branch);
	ret = ret ?: find_head(job, &branch, &work->tip);
	/* Where the whole tree is gone, that is not a change to commit. */
	if (!ret && job->seen.tree)
		ret = commit_files(job, &work->tip);
	for (const char *name = NULL; (name = names_next(&tidy.moved, name));) {
		name = names_next(&tidy.moved, name);
		job_leave(job, name + strlen(job->tree) + 1, "a repository of its own");
	}
	ret = ret ?: keep_branch(job, &branch, &work->tip, &work->earlier);
	if (ret || job->is_linked)
		return ret;
	if (!is_delivered(job))
		ret = keep_branch(job, real, &work->tip, &work->moved);
	return ret ?: leave_refs(job, work);
}

/* Through a pack, for which git works out each object's name anew. */
static int import_objects(const struct job *job, const struct work *work)
{
	auto_buffer struct buffer range = { 0 };
	auto_buffer struct buffer stem = { 0 };
	auto_buffer struct buffer name = { 0 };
	struct git_scope fed = job->real;
	auto_close int pack_fd = -1;
	int ret;

	list_tips(work, "", &range);
	buffer_printf(&range, "^%s\n", job->base.id);
	buffer_printf(&stem, "%s/objects/pack/work", job->seen.folder);
	if (stem.failed)
		return error_memory(job->err);
	ret = git_feed(&job->seen,
		       GIT_ARGS("pack-objects", "-q", "--revs", "--window=0", stem.data), &range,
		       &name, job->err);
	if (ret)
		return ret;
	buffer_printf(&stem, "-%s.pack", name.data ?: "");
	fed.input_fd = pack_fd = open(stem.data, O_RDONLY | O_CLOEXEC);
	if (pack_fd < 0)
		return error_system(job->err, errno, "cannot read %s", stem.data);
	return git_run(&fed, GIT_ARGS("unpack-objects", "-q"), NULL, job->err)
		       ?: git_feed(&job->real,
				   GIT_ARGS("rev-list", "--objects", "--quiet", "--stdin"), &range,
				   NULL, job->err);
}

static int set_beside(const struct job *job, const char *suffix, const struct commit *commit)
{
	auto_buffer struct buffer ref = { 0 };

	if (!commit->id[0])
		return 0;
	buffer_printf(&ref, "%s-%s", job->entry.ref, suffix);
	return ref.failed ? error_memory(job->err) : job_set_ref(job, ref.data, commit);
}

static int sync_repository(const struct job *job)
{
	int ret = tree_sync_all(job->real.common_fd);

	return ret ? error_system(job->err, ret, "cannot write %s to disk", job->entry.common) : 0;
}

static int deliver(const struct job *job, const struct work *work)
{
	int ret = job->is_linked ? 0 : import_objects(job, work);

	ret = ret ?: sync_repository(job);
	ret = ret ?: set_beside(job, "earlier", &work->earlier) ?: set_beside(job, "moved", &work->moved);
	ret = ret ?: job_set_ref(job, job->entry.ref, &work->tip) ?: sync_repository(job);
	if (!ret && mkdirat(job->workspace->folder_fd, DELIVERED, 0700) < 0)
		return error_system(job->err, errno, "cannot write to %s", job->workspace->folder);
	return ret;
}

static int compare_with_delivered(struct job *job, const struct commit *branch,
				  const struct commit *tip)
{
	struct commit there = { "" }, here;
	int ret = job_peel(job, &job->seen, tip->id, "tree", &here);

	if (!ret && branch->id[0])
		ret = job_peel(job, &job->real, branch->id, "tree", &there);
	if (!ret && !same(&there, &here))
		job_leave(job, ".", "differs from its branch");
	return ret;
}

static int save_work(struct job *job, struct json_object *report)
{
	struct work work = { 0 };
	struct commit branch;
	int ret = job_peel(job, &job->real, job->entry.ref, "commit", &branch)
			  ?: find_work(job, &branch, &work);

	if (ret)
		return ret;
	if (is_delivered(job)) {
		ret = compare_with_delivered(job, &branch, &work.tip);
	} else if (!same(&work.tip, &job->base)) {
		ret = deliver(job, &work);
		branch = work.tip;
	} else {
		/*
		 * A checkout that is kept still borrows its base's objects, so it needs the branch.
		 */
		return branch.id[0] && !job->left_count ? delete_branch(job) : 0;
	}
	if (!ret && branch.id[0]) {
		field_set_text(report, "branch", job->entry.ref + strlen(HEADS));
		field_set_text(report, "commit", branch.id);
	}
	return ret;
}

int worktree_release(struct workspace *workspace, struct json_object *report, struct sbx_error *err)
{
	auto_job struct job job = JOB(workspace, err);
	int ret = job_load_registration(&job);

	if (!ret)
		return 0;
	ret = ret < 0 ? ret : save_work(&job, report);
	if (ret) {
		error_prefix(err, "the work is not committed, and is kept in %s/" WORKSPACE_TREE,
			     workspace->folder);
		return ret;
	}
	if (!job.left_count)
		return job_unregister(&job);
	field_set_escaped(report, "checkout", job.tree);
	field_set_number(report, "left_count", job.left_count);
	field_set(report, "left", take_ptr(&job.left));
	return 1;
}

int worktree_discard(struct workspace *workspace, struct sbx_error *err)
{
	auto_job struct job job = JOB(workspace, err);
	struct commit branch = { "" };
	int ret = job_load_registration(&job);

	if (ret <= 0)
		return ret == -ENOENT ? 0 : ret;
	ret = is_delivered(&job) ? 0 : job_peel(&job, &job.real, job.entry.ref, "commit", &branch);
	if (!ret && branch.id[0] && (job.is_linked || same(&branch, &job.base)))
		ret = delete_branch(&job);
	return ret ?: job_unregister(&job);
}
