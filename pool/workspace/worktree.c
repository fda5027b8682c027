// SPDX-License-Identifier: MIT
/*
 * The worktree provider. The sandbox gets an ordinary linked worktree. The git that sbx runs never
 * sees that, but a git folder in the store, with settings and an index that no sandbox can reach.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/system.h"
#include "policy/limits.h"
#include "policy/path.h"
#include "pool/workspace/gitrepo.h"
#include "pool/workspace/gitrun.h"
#include "pool/workspace/provider.h"
#include "pool/workspace/worktree_tidy.h"

#define HEADS "refs/heads/"
#define GITLINK "160000 "

/* There while the repository has something of this workspace: a version, the base and the path. */
#define CLAIM "claim"
#define CLAIM_VERSION "1"
/* There once a release has named the branch, which is the user's from then on. */
#define DELIVERED "delivered"

struct commit {
	char id[65]; /* empty for none */
};

enum {
	NAME,
	REF,
	TREE,
	FOLDER,
	MODEL,
	COMMON,
	ENTRY,
	TEXTS
};

struct job {
	const struct workspace *workspace;
	struct buffer texts[TEXTS]; /* which the fields below point into */
	struct commit base;
	struct git_scope git;
	struct gitrepo_entry entry;
	struct sbx_error *err;
};

static void job_done(struct job *job)
{
	for (int i = 0; i < TEXTS; i++)
		buffer_done(&job->texts[i]);
	close_fd(&job->git.common_fd);
}
#define auto_job auto_cleanup(job_done)
#define JOB(owner, error) ((struct job){ owner, .git.common_fd = -1, .err = (error) })

static int job_open(struct job *job, const char *common)
{
	const struct workspace *workspace = job->workspace;
	struct buffer *texts = job->texts;

	buffer_printf(&texts[NAME], "sbx-%s", workspace->id);
	buffer_printf(&texts[REF], HEADS "sbx/%s", workspace->id);
	buffer_printf(&texts[TREE], "%s/" WORKSPACE_TREE, workspace->folder);
	buffer_printf(&texts[FOLDER], "%s/git", workspace->folder);
	buffer_printf(&texts[MODEL], "%s/git/" GITREPO_MODEL, workspace->folder);
	buffer_printf(&texts[ENTRY], "%s/worktrees/sbx-%s", common, workspace->id);
	buffer_add_text(&texts[COMMON], common);
	for (int i = 0; i < TEXTS; i++)
		if (texts[i].failed)
			return error_memory(job->err);
	job->entry = (struct gitrepo_entry){
		texts[COMMON].data, texts[NAME].data,	texts[TREE].data,
		texts[REF].data,    texts[FOLDER].data, gitrepo_has_reftable(texts[FOLDER].data)
	};
	job->git =
		(struct git_scope){ texts[FOLDER].data, .common_fd = open_exact(AT_FDCWD, common),
				    .timeout_ms = GIT_TIMEOUT_MS };
	if (job->git.common_fd < 0)
		return error_system(job->err, job->git.common_fd, "cannot open %s", common);
	return 0;
}

static int save_claim(const struct job *job)
{
	auto_buffer struct buffer text = { 0 };
	int ret;

	buffer_printf(&text, CLAIM_VERSION " %s %s", job->base.id, job->entry.common);
	ret = text.failed
		      ? -ENOMEM
		      : file_replace(job->workspace->folder_fd, CLAIM, text.data, text.size, 0600);
	return ret ? error_system(job->err, ret, "cannot write to %s", job->workspace->folder) : 0;
}

/* Returns 1 with the job open, or 0 if there is no claim. */
static int load_claim(struct job *job)
{
	auto_buffer struct buffer text = { 0 };
	int ret = file_read(job->workspace->folder_fd, CLAIM, GIT_FILE_MAX, &text);
	int end = 0;

	if (ret == -ENOENT)
		return 0;
	if (ret)
		return error_system(job->err, ret, "cannot read %s/" CLAIM, job->workspace->folder);
	if (!text.size ||
	    sscanf(text.data, CLAIM_VERSION " %64[0-9a-f] %n", job->base.id, &end) != 1)
		return error_set(job->err, SBX_ERR_INVALID,
				 "%s/" CLAIM " is damaged, or from another version of sbx",
				 job->workspace->folder);
	return job_open(job, text.data + end) ?: 1;
}

static bool same(const struct commit *one, const struct commit *other)
{
	return !strcmp(one->id, other->id);
}

/* Runs a command that prints an object's ID. If it is OPTIONAL, status 1 leaves OUT empty. */
static int get_id(const struct job *job, const char *const *args, bool optional, struct commit *out)
{
	auto_buffer struct buffer text = { 0 };
	int ret = (optional ? git_ask : git_run)(&job->git, args, &text, job->err);

	if (ret < 0)
		return ret;
	snprintf(out->id, sizeof(out->id), "%s", text.data ?: "");
	return 0;
}

static int peel(const struct job *job, const char *name, const char *type, struct commit *out)
{
	auto_buffer struct buffer spec = { 0 };

	buffer_printf(&spec, "%s^{%s}", name, type);
	if (spec.failed)
		return error_memory(job->err);
	return get_id(job, GIT_ARGS("rev-parse", "-q", "--verify", spec.data), true, out);
}

/* Without --no-deref, a branch that the sandbox made a symbolic ref would move another. */
static int set_ref(const struct job *job, const char *ref, const struct commit *commit)
{
	return git_run(&job->git, GIT_ARGS("update-ref", "--no-deref", ref, commit->id), NULL,
		       job->err);
}

static int delete_branch(const struct job *job)
{
	struct git_scope git = job->git;
	int ret;

	git.deletes_refs = true;
	ret = git_run(&git, GIT_ARGS("update-ref", "--no-deref", "-d", job->entry.ref), NULL,
		      job->err);
	if (!ret)
		gitrepo_remove_reflog(&job->entry);
	return ret;
}

static int set_model_head(const struct job *job)
{
	if (!job->entry.reftable)
		return 0;
	return git_run(&job->git,
		       GIT_ARGS("--git-dir", job->texts[MODEL].data, "symbolic-ref", "HEAD",
				job->entry.ref),
		       NULL, job->err);
}

static int drop_claim(const struct job *job)
{
	int ret = gitrepo_remove_entry(&job->entry, job->err);

	if (ret)
		return ret;
	if (unlinkat(job->workspace->folder_fd, CLAIM, 0) < 0)
		return error_system(job->err, errno, "cannot write to %s", job->workspace->folder);
	return 0;
}

static int find_base(struct job *job, const struct gitrepo *repo)
{
	auto_free char *head = gitrepo_name_head(&job->entry, repo->folder);
	struct commit taken = { "" };
	int ret = head ? peel(job, head, "commit", &job->base) : 0;

	if (!ret && !job->base.id[0]) {
		ret = error_set(job->err, SBX_ERR_INVALID,
				"the repository at %s has no commit at HEAD", repo->top);
		error_hint(job->err, "make a first commit, or use an overlay workspace");
	}
	ret = ret ?: peel(job, job->entry.ref, "commit", &taken);
	if (!ret && taken.id[0])
		return error_set(job->err, SBX_ERR_INVALID, "the branch %s exists already",
				 job->entry.ref + strlen(HEADS));
	return ret;
}

static int check_out(struct job *job)
{
	if (mkdir(job->entry.tree, 0777) < 0)
		return error_system(job->err, errno, "cannot make %s", job->entry.tree);
	job->git.tree = job->entry.tree;
	return git_run(&job->git, GIT_ARGS("read-tree", "--reset", "-u", job->base.id), NULL,
		       job->err);
}

/* The commit may lack the folder, or have a symlink there that would move the workspace. */
static int make_subfolder(const struct job *job, const char *below, char **path)
{
	auto_buffer struct buffer made = { 0 };

	buffer_add_text(&made, job->entry.tree);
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
	ret = ret ?: gitrepo_share(repo.common, job.git.folder, err);
	if (ret)
		return ret;
	job.entry.reftable = gitrepo_has_reftable(job.git.folder);
	ret = find_base(&job, &repo) ?: check_out(&job);
	if (ret && !faccessat(job.git.common_fd, "objects/info/alternates", F_OK, 0))
		error_hint(err,
			   "objects that are borrowed from another repository are out of reach: "
			   "run git repack -a, and remove objects/info/alternates");
	ret = ret ?: make_subfolder(&job, workspace->origin + strlen(repo.top), &path);
	ret = ret ?: set_model_head(&job);
	ret = ret ?: save_claim(&job);
	ret = ret ?: set_ref(&job, job.entry.ref, &job.base);
	if (ret)
		return ret;
	ret = gitrepo_add_entry(&job.entry);
	if (ret)
		return error_system(err, ret, "cannot add a worktree to %s", repo.common);
	out->path = take_ptr(&path);
	return 0;
}

/* The commit that the sandbox had checked out. It may have left nothing that makes sense. */
static int find_head(const struct job *job, const struct commit *branch, struct commit *out)
{
	auto_free char *head = gitrepo_name_head(&job->entry, job->texts[ENTRY].data);
	int ret = 0;

	if (head && strcmp(head, job->entry.ref) != 0)
		ret = peel(job, head, "commit", out);
	if (!out->id[0])
		*out = branch->id[0] ? *branch : job->base;
	return ret;
}

/* The sandbox's own index is not read: it could hide changes, or be made to crash git. */
static int write_tree(const struct job *job, const struct commit *parent, struct commit *tree)
{
	auto_cleanup(tidy_done) struct tidy tidy = { job->entry.tree, job->workspace->folder_fd };
	int ret = tidy_tree(&tidy, job->err);

	ret = ret
		      ?: git_run(&job->git, GIT_ARGS("read-tree", "--reset", parent->id), NULL,
				 job->err);
	ret = ret ?: git_run(&job->git, GIT_ARGS("add", "--all"), NULL, job->err);
	return ret ?: get_id(job, GIT_ARGS("write-tree"), false, tree);
}

/* Moves TIP to a new commit if the files differ from it. */
static int commit_files(const struct job *job, struct commit *tip)
{
	auto_buffer struct buffer message = { 0 };
	struct commit before, after;
	int ret = write_tree(job, tip, &after) ?: peel(job, tip->id, "tree", &before);

	if (ret || same(&before, &after))
		return ret;
	buffer_printf(&message, "Work of sandbox %s", job->workspace->id);
	if (message.failed)
		return error_memory(job->err);
	return get_id(job, GIT_ARGS("commit-tree", "-p", tip->id, "-m", message.data, after.id),
		      false, tip);
}

/* The sandbox may have left commits on its BRANCH and gone on elsewhere. Those are not dropped. */
static int keep_earlier(const struct job *job, const struct commit *branch, struct commit *tip)
{
	auto_buffer struct buffer ref = { 0 };
	struct commit fork;
	int ret;

	if (!branch->id[0] || same(branch, &job->base) || same(branch, tip))
		return 0;
	ret = get_id(job, GIT_ARGS("merge-base", branch->id, tip->id), true, &fork);
	if (ret || same(&fork, branch))
		return ret;
	if (same(&fork, tip) || same(tip, &job->base)) {
		*tip = *branch;
		return 0;
	}
	buffer_printf(&ref, "%s-earlier", job->entry.ref);
	return ref.failed ? error_memory(job->err) : set_ref(job, ref.data, branch);
}

/* A commit holds nothing of what is in a submodule's folder. Returns 1 if one has files. */
static int find_filled_submodule(const struct job *job)
{
	auto_buffer struct buffer list = { 0 };
	int ret = git_run(&job->git, GIT_ARGS("ls-files", "--stage", "-z"), &list, job->err);

	for (size_t at = 0; !ret && at < list.size; at += strlen(list.data + at) + 1) {
		const char *name = strchr(list.data + at, '\t');
		auto_free char *path = NULL;
		auto_closedir DIR *dir = NULL;

		if (!name || strncmp(list.data + at, GITLINK, strlen(GITLINK)) != 0)
			continue;
		path = path_join(job->entry.tree, name + 1);
		if (!path)
			return error_memory(job->err);
		dir = file_list(AT_FDCWD, path);
		ret = dir && file_list_next(dir);
	}
	return ret;
}

static int add_text(struct json_object *report, const char *key, const char *text)
{
	struct json_object *value = json_object_new_string(text);

	if (value && !json_object_object_add(report, key, value))
		return 0;
	json_object_put(value);
	return -ENOMEM;
}

static int deliver(const struct job *job, const struct commit *tip, struct json_object *report)
{
	int ret = set_ref(job, job->entry.ref, tip);

	if (ret)
		return ret;
	if (mkdirat(job->workspace->folder_fd, DELIVERED, 0700) < 0 && errno != EEXIST)
		return error_system(job->err, errno, "cannot write to %s", job->workspace->folder);
	if (add_text(report, "branch", job->entry.ref + strlen(HEADS)) ||
	    add_text(report, "commit", tip->id))
		return error_memory(job->err);
	return 0;
}

/* Returns 1 if the tree has work that the branch lacks. */
static int save_work(struct job *job, struct json_object *report)
{
	struct commit branch, tip = { "" };
	int ret, filled = 0;
	struct stat st;

	/* Where the whole tree is gone, that is not a change to commit. */
	ret = lstat(job->entry.tree, &st) < 0 ? -errno : 0;
	if (ret && ret != -ENOENT)
		return error_system(job->err, ret, "cannot reach %s", job->entry.tree);
	ret = peel(job, job->entry.ref, "commit", &branch) ?: find_head(job, &branch, &tip);
	if (!ret && !lstat(job->entry.tree, &st) && S_ISDIR(st.st_mode)) {
		job->git.tree = job->entry.tree;
		filled = commit_files(job, &tip) ?: find_filled_submodule(job);
		ret = filled < 0 ? filled : 0;
	}
	ret = ret ?: keep_earlier(job, &branch, &tip);
	if (ret)
		return ret;
	if (filled || !same(&tip, &job->base))
		return deliver(job, &tip, report) ?: filled;
	return branch.id[0] ? delete_branch(job) : 0;
}

static int release(struct workspace *workspace, struct json_object *report, struct sbx_error *err)
{
	auto_job struct job job = JOB(workspace, err);
	int ret = load_claim(&job);

	if (!ret)
		return 0;
	if (ret > 0)
		ret = save_work(&job, report);
	if (!ret)
		return drop_claim(&job);
	if (ret < 0) {
		error_prefix(err, "the work is not committed, and is kept in %s/" WORKSPACE_TREE,
			     workspace->folder);
		return ret;
	}
	/* So that git there, and the next release, go on from the new commit. */
	gitrepo_reset_entry(&job.entry);
	return 1;
}

static int discard(struct workspace *workspace, struct sbx_error *err)
{
	auto_job struct job job = JOB(workspace, err);
	struct commit branch = { "" };
	int ret = load_claim(&job);

	if (ret <= 0)
		return ret == -ENOENT ? 0 : ret;
	ret = 0;
	if (faccessat(workspace->folder_fd, DELIVERED, F_OK, 0) < 0)
		ret = peel(&job, job.entry.ref, "commit", &branch);
	if (!ret && branch.id[0])
		ret = delete_branch(&job);
	return ret ?: drop_claim(&job);
}

const struct provider worktree_provider = { "worktree", provision, release, discard };
