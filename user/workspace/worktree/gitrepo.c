// SPDX-License-Identifier: MIT
#include "workspace/worktree/gitrepo.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/system.h"
#include "policy/limits.h"
#include "rules/git/config.h"
#include "workspace/tree.h"
#include "workspace/worktree/gitfile.h"

#define MODULES "/.git/modules/"

static char *read_line(const char *folder, const char *name)
{
	auto_buffer struct buffer text = { 0 };

	if (gitfile_read(folder, name, &text))
		return NULL;
	while (text.size && strchr("\r\n", text.data[text.size - 1]))
		buffer_resize(&text, text.size - 1);
	return text.size ? buffer_take(&text) : NULL;
}

static char *resolve(const char *folder, const char *path)
{
	auto_free char *joined = path_join(folder, path);

	return joined ? realpath(joined, NULL) : NULL;
}

/* The canonical path that FOLDER/NAME holds after LABEL, or NULL. */
static char *follow(const char *folder, const char *name, const char *label)
{
	auto_free char *line = read_line(folder, name);

	if (!line || strncmp(line, label, strlen(label)) != 0)
		return NULL;
	return resolve(folder, line + strlen(label));
}

/* Sets *VALUE, which the caller frees, to the last that the repository's own config gives. */
static int read_setting(const char *folder, const char *section, const char *key, char **value)
{
	auto_buffer struct buffer text = { 0 };
	struct git_config config;
	int ret = gitfile_read(folder, "config", &text);

	if (ret)
		return ret == -ENOENT ? 0 : ret;
	git_config_init(&config, text.data, text.size);
	while ((ret = git_config_next(&config)) > GIT_END) {
		if (ret != GIT_ENTRY || !config.value[0] || !git_config_is(&config, section, key))
			continue;
		free(*value);
		*value = strdup(config.value);
		if (!*value)
			return -ENOMEM;
	}
	return ret;
}

static bool same(const char *one, const char *other)
{
	return one && other && !strcmp(one, other);
}

/* The common folder of a linked worktree or a submodule, if its git folder points back at it. */
static char *verified_common(const struct gitrepo *repo, const char *dot_git)
{
	auto_free char *common = follow(repo->folder, "commondir", "");
	auto_free char *back = NULL, *parent = NULL, *entries = NULL, *setting = NULL;
	const char *inner = strstr(repo->folder, MODULES);

	if (!common) {
		if (!read_setting(repo->folder, "core", "worktree", &setting) && setting)
			back = resolve(repo->folder, setting);
		/* A submodule that a sandbox checked out has no core.worktree. */
		if (!back && inner &&
		    asprintf(&back, "%.*s/%s", (int)(inner - repo->folder), repo->folder,
			     inner + strlen(MODULES)) < 0)
			return NULL;
		return same(back, repo->top) ? strdup(repo->folder) : NULL;
	}
	back = follow(repo->folder, "gitdir", "");
	parent = path_parent(repo->folder);
	entries = path_join(common, "worktrees");
	return same(back, dot_git) && same(parent, entries) ? take_ptr(&common) : NULL;
}

/* Returns the type of the nearest .git at or above PATH, or 0. */
static int find_top(const char *path, struct gitrepo *repo)
{
	for (repo->top = strdup(path); repo->top;) {
		auto_free char *dot_git = path_join(repo->top, ".git");
		char *below = repo->top;
		struct stat st;

		if (!dot_git)
			break;
		if (!lstat(dot_git, &st))
			return (int)(st.st_mode & S_IFMT);
		if (!below[1])
			return 0;
		repo->top = path_parent(below);
		free(below);
	}
	return -ENOMEM;
}

/* Git would write another user's files as the wrong user, and the sandbox could not commit. */
static int check_owner(const char *path, struct sbx_error *err)
{
	struct stat st;
	int ret;

	if (lstat(path, &st) < 0)
		return error_system(err, errno, "cannot reach %s", path);
	if (st.st_uid == geteuid())
		return 0;
	ret = error_set(err, SBX_ERR_INVALID, "the repository %s belongs to another user (uid %u)",
			path, st.st_uid);
	error_hint(err, "run sbx as that user, or in a clone of your own");
	return ret;
}

int gitrepo_find(const char *path, struct gitrepo *repo, struct sbx_error *err)
{
	int type = find_top(path, repo), ret;
	auto_free char *dot_git = type < 0 ? NULL : path_join(repo->top, ".git");

	if (!dot_git)
		return error_memory(err);
	if (!type) {
		ret = error_set(err, SBX_ERR_INVALID, "%s is not in a git repository", path);
		error_hint(err, "run git init and commit, or use an overlay workspace");
		return ret;
	}
	repo->folder = S_ISDIR(type) ? strdup(dot_git) : follow(repo->top, ".git", "gitdir: ");
	if (repo->folder)
		repo->common = S_ISDIR(type) ? strdup(dot_git) : verified_common(repo, dot_git);
	if (repo->common)
		return check_owner(repo->common, err);
	/* Else a sandbox could name any repository here, and get it checked out for the next. */
	ret = error_set(err, SBX_ERR_INVALID,
			"%s does not lead to a git folder that points back at it", dot_git);
	error_hint(err, "if the checkout was moved, run git worktree repair in it");
	return ret;
}

void gitrepo_done(struct gitrepo *repo)
{
	free(repo->top);
	free(repo->folder);
	free(repo->common);
}

/* Only the formats are taken from the repository, and those as a choice between fixed words. */
static int make_settings(const char *common, struct buffer *out, bool *reftable,
			 struct sbx_error *err)
{
	auto_free char *hash = NULL, *refs = NULL;
	int ret = read_setting(common, "extensions", "objectformat", &hash);

	ret = ret ?: read_setting(common, "extensions", "refstorage", &refs);
	if (ret)
		return error_system(err, ret, "cannot read %s/config", common);
	*reftable = same(refs, "reftable");
	if (refs && !*reftable && !same(refs, "files"))
		return error_set(err, SBX_ERR_UNIMPLEMENTED,
				 "%s keeps its refs in the format \"%.40s\"", common, refs);
	buffer_add_text(out, GITREPO_SETTINGS);
	if (same(hash, "sha256"))
		buffer_add_text(out, "[extensions]\nobjectFormat = sha256\n");
	if (*reftable)
		buffer_add_text(
			out,
			"[extensions]\nrefStorage = reftable\n[reftable]\nlockTimeout = 30000\n");
	return 0;
}

int gitrepo_share_name(int dir_fd, const char *common, const char *name)
{
	auto_free char *target = path_join(common, name);

	if (!target)
		return -ENOMEM;
	return symlinkat(target, dir_fd, name) < 0 ? -errno : 0;
}

int gitrepo_share(const char *common, const char *folder, struct sbx_error *err)
{
	static const struct {
		const char *name;
		bool folder;
	} shared[] = { { "objects", true }, { "refs", true }, { "packed-refs" }, { "shallow" } };
	auto_buffer struct buffer settings = { 0 };
	auto_close int fd = -1;
	bool reftable = false;
	int ret = make_settings(common, &settings, &reftable, err);

	if (ret)
		return ret;
	fd = mkdir(folder, 0700) < 0 ? -errno : gitfile_open_folder(AT_FDCWD, folder);
	ret = fd < 0 ? fd : gitfile_put(fd, "config", &settings);
	ret = ret ?: gitfile_put_line(fd, "HEAD", "ref: ", GITREPO_NO_REF);
	for (size_t i = 0; !ret && i < ARRAY_SIZE(shared); i++) {
		auto_free char *path = path_join(common, shared[i].name);
		struct stat st;

		if (path && shared[i].folder && (lstat(path, &st) < 0 || !S_ISDIR(st.st_mode)))
			return error_set(err, SBX_ERR_INVALID, "%s is missing or not a real folder",
					 path);
		ret = gitrepo_share_name(fd, common, shared[i].name);
	}
	if (!ret && reftable)
		ret = gitrepo_share_name(fd, common, "reftable")
			      ?: gitrepo_share_name(fd, common, "worktrees");
	return ret ? error_system(err, ret, "cannot make %s", folder) : 0;
}

bool gitrepo_has_reftable(const char *folder)
{
	auto_close int fd = gitfile_open_folder(AT_FDCWD, folder);

	return fd >= 0 && !faccessat(fd, "reftable", F_OK, AT_SYMLINK_NOFOLLOW);
}

static char *read_head(const char *folder)
{
	auto_free char *line = read_line(folder, "HEAD");

	if (!line || strlen(line) > PATH_MAX)
		return NULL;
	if (!strncmp(line, "ref: refs/", strlen("ref: refs/")))
		return strdup(line + strlen("ref: "));
	return line[strspn(line, "0123456789abcdef")] ? NULL : take_ptr(&line);
}

char *gitrepo_name_head(const struct gitrepo_entry *entry, const char *folder)
{
	auto_buffer struct buffer name = { 0 };

	if (!entry->reftable)
		return read_head(folder);
	if (!same(folder, entry->common))
		buffer_printf(&name, "worktrees%s/", strrchr(folder, '/'));
	buffer_add_text(&name, "HEAD");
	return buffer_take(&name);
}

/* Where an entry is while it is removed: git stops at one that is incomplete. */
static void name_draft(const struct gitrepo_entry *entry, char draft[NAME_MAX + 1])
{
	snprintf(draft, NAME_MAX + 1, "%s.tmp", entry->name);
}

static int open_entries(const struct gitrepo_entry *entry)
{
	auto_free char *path = path_join(entry->common, "worktrees");

	return path ? gitfile_open_folder(AT_FDCWD, path) : -ENOMEM;
}

int gitrepo_remove_entry(const struct gitrepo_entry *entry, struct sbx_error *err)
{
	auto_close int common = gitfile_open_folder(AT_FDCWD, entry->common);
	auto_close int entries = open_entries(entry);
	char draft[NAME_MAX + 1];
	int ret;

	if (common < 0)
		return error_system(err, common, "cannot open %s", entry->common);
	name_draft(entry, draft);
	ret = tree_remove(common, draft, err);
	if (ret || entries < 0 || faccessat(entries, entry->name, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
		return ret;
	/* A folder whose mode the sandbox has changed cannot be moved, but can be removed. */
	if (renameat(entries, entry->name, common, draft) < 0)
		return tree_remove(entries, entry->name, err);
	return tree_remove(common, draft, err);
}

void gitrepo_remove_reflog(const struct gitrepo_entry *entry)
{
	auto_free char *logs = path_join(entry->common, "logs");
	auto_free char *path = logs ? path_join(logs, entry->ref) : NULL;
	auto_free char *parent = path ? path_parent(path) : NULL;
	auto_close int fd = parent ? gitfile_open_folder(AT_FDCWD, parent) : -1;

	if (fd >= 0)
		unlinkat(fd, strrchr(path, '/') + 1, 0);
}
