// SPDX-License-Identifier: MIT
/*
 * The input is the files that a sandbox left in its workspace "w". Each is a line "--- NAME" and
 * then its content, and a NAME that ends in a slash is a folder. Beside the workspace lie "main",
 * which has it as a linked worktree, and "other", which has nothing to do with it.
 */
#include <fcntl.h>

#include "base/path.h"
#include "policy/policy.h"
#include "policy/rule.h"
#include "rules/git/review.h"
#include "support/fence.h"
#include "support/target.h"
#include "tests/support/files.h"
#include "workspace/worktree/gitrepo.h"

#define MARK "--- "
#define NAME_SIZE_MAX 100
#define POLICY "{\"fs\": {\"read\": [\"$WORKSPACE\"], \"write\": [\"$WORKSPACE\"]}}"

struct file {
	char path[PATH_MAX]; /* empty if the name would leave the workspace */
	const char *data;
	size_t size;
};

static char *workspace, *other, *shared;

static void furnish(void)
{
	static const char *const files[][2] = {
		/* It keeps a search for the repository from reaching our own checkout. */
		{ ".git/description", "" },
		{ "home/.gitconfig", "" },
		{ "main/.git/HEAD", "ref: refs/heads/main\n" },
		{ "main/.git/worktrees/w/HEAD", "ref: refs/heads/w\n" },
		{ "main/.git/worktrees/w/commondir", "../..\n" },
		{ "main/.git/worktrees/w/gitdir", "../../../../w/.git\n" },
		{ "other/.git/HEAD", "ref: refs/heads/main\n" },
		{ "other/.git/worktrees/w/HEAD", "ref: refs/heads/w\n" },
		{ "other/.git/worktrees/w/commondir", "../..\n" },
		{ "other/.git/worktrees/w/gitdir", "../../../../elsewhere/.git\n" },
		{ "shared/empty", "" },
		{ "w/empty", "" },
	};
	auto_free char *home = scratch_path("home");

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		auto_free char *path = scratch_path(files[i][0]);

		require(!make_parents(path, 0700) && !put_text(path, files[i][1], 0600));
	}
	require(!setenv("HOME", home, 1));
	workspace = scratch_path("w");
	other = scratch_path("other");
	shared = scratch_path("shared/git");
}

static bool next_file(const char **at, const char *end, struct file *file)
{
	const char *mark = memmem(*at, end - *at, MARK, strlen(MARK));
	const char *name = mark ? mark + strlen(MARK) : end;
	const char *newline = memchr(name, '\n', end - name);

	if (!newline)
		return false;
	file->data = newline + 1;
	*at = memmem(file->data, end - file->data, MARK, strlen(MARK)) ?: end;
	file->size = *at - file->data;
	*file->path = '\0';
	if (newline - name <= NAME_SIZE_MAX && !memmem(name, newline - name, "..", 2))
		snprintf(file->path, sizeof(file->path), "%s/%.*s", workspace,
			 (int)(newline - name), name);
	return true;
}

static unsigned int rights_at(const void *policy, const char *path)
{
	return policy_rights(policy, path);
}

static unsigned int rights_in_scratch(const struct policy *policy, const char *name)
{
	auto_free char *path = scratch_path(name);

	return policy_rights(policy, path);
}

static void check_grants(const struct policy *policy)
{
	const unsigned int all = SBX_RIGHT_READ | SBX_RIGHT_WRITE;

	require(!(rights_in_scratch(policy, "other/.git/objects/a") & all));
	require(!(rights_in_scratch(policy, "other/.git/worktrees/w/HEAD") & all));
	require(!(rights_in_scratch(policy, "main/file") & all));
	require(!(rights_in_scratch(policy, "main/.git/hooks/pre-commit") & SBX_RIGHT_WRITE));
}

/* What a review installs for a pointer is one line, and a second review leaves it as it is. */
static void check_pointer(const struct policy *policy, struct file *file)
{
	static char first[GIT_REVIEW_ROOM(PATH_MAX)], second[sizeof(first)];
	struct git_review review = { file->path, "",
				     file->data, 0,
				     file->size, rights_at,
				     policy,	 .out = { first, sizeof(first) } };
	enum git_file kind;

	path_normalise(file->path);
	kind = git_file_kind(file->path);
	if (kind != GIT_FILE_POINTER && kind != GIT_FILE_COMMON)
		return;
	if (!git_review(&review)) {
		require(*review.why);
		return;
	}
	require(memchr(first, '\n', review.out.size) == first + review.out.size - 1);
	review.after = first;
	review.after_size = review.out.size;
	review.out.data = second;
	require(git_review(&review) && review.out.size == review.after_size &&
		!memcmp(first, second, review.out.size));
}

/* What a worktree workspace reads before it runs git. */
static void check_worktree(void)
{
	auto_cleanup(gitrepo_done) struct gitrepo repo = { 0 };
	struct sbx_error err = { 0 };
	auto_free char *head = NULL;

	if (gitrepo_find(workspace, &repo, &err)) {
		require(err.code == SBX_ERR_INVALID);
		return;
	}
	require(!path_is_within(repo.common, other));
	head = gitrepo_name_head(&(struct gitrepo_entry){ repo.common }, repo.folder);
	require(!head || !strncmp(head, "refs/", strlen("refs/")) ||
		!head[strspn(head, "0123456789abcdef")]);
	require(!gitrepo_share(repo.common, shared, &err) || *err.message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *start = (const char *)data, *end = start + size;
	auto_policy struct policy *policy = NULL;
	struct sbx_error err = { 0 };
	struct file file;

	if (!workspace)
		furnish();
	scratch_clear("w");
	scratch_clear("shared");
	/* A name may clash with an earlier one. */
	for (const char *at = start; next_file(&at, end, &file);)
		if (*file.path && !make_parents(file.path, 0700))
			put_bytes(file.path, file.data, file.size, 0600);
	check_worktree();
	if (policy_resolve(&(struct policy_request){ POLICY, workspace, "user/presets" }, &policy,
			   &err)) {
		/* POLICY is valid, so only too much to protect can refuse it. */
		require(err.code == SBX_ERR_LIMIT);
		return 0;
	}
	check_grants(policy);
	for (const char *at = start; next_file(&at, end, &file);)
		if (*file.path)
			check_pointer(policy, &file);
	return 0;
}
