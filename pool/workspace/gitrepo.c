// SPDX-License-Identifier: MIT
#include "pool/workspace/gitrepo.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/system.h"
#include "git/config.h"
#include "policy/limits.h"
#include "policy/path.h"
#include "pool/workspace/tree.h"

#define INDEX_MAX (1U << 30)
#define NO_REF "refs/heads/.invalid" /* git's own, for a HEAD file that means nothing */

/* The lock timeouts are for many jobs at once. The caches are files that a sandbox can forge. */
#define SETTINGS                                                                                 \
	"[core]\nrepositoryFormatVersion = 1\nhooksPath = /dev/null\nlogAllRefUpdates = false\n" \
	"safecrlf = false\ncommitGraph = false\nmultiPackIndex = false\n"                        \
	"filesRefLockTimeout = 10000\npackedRefsTimeout = 30000\n"

static int open_folder(int dir_fd, const char *path)
{
	auto_close int fd = open_exact(dir_fd, path);
	int folder = fd < 0 ? -1 : openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? take_fd(&fd) : folder < 0 ? -errno : folder;
}

static int read_regular(const char *folder, const char *name, struct buffer *out)
{
	auto_close int dir_fd = open_folder(AT_FDCWD, folder);
	auto_close int fd = -1;
	struct stat st;

	if (dir_fd < 0)
		return dir_fd;
	fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) < 0)
		return -errno;
	return S_ISREG(st.st_mode) ? file_read_fd(fd, GIT_FILE_MAX, out) : -EBADFD;
}

/* Whatever has the name is replaced, not written through. */
static int put(int dir_fd, const char *name, const struct buffer *content)
{
	auto_close int fd = -1;

	if (content->failed)
		return -ENOMEM;
	unlinkat(dir_fd, name, 0);
	fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	return fd < 0 ? -errno : file_write_fd(fd, content->data, content->size);
}

static int put_line(int dir_fd, const char *name, const char *start, const char *end)
{
	auto_buffer struct buffer line = { 0 };

	buffer_printf(&line, "%s%s\n", start, end);
	return put(dir_fd, name, &line);
}

static char *read_line(const char *folder, const char *name)
{
	auto_buffer struct buffer text = { 0 };

	if (read_regular(folder, name, &text))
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
	int ret = read_regular(folder, "config", &text);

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

	if (!common) {
		if (!read_setting(repo->folder, "core", "worktree", &setting) && setting)
			back = resolve(repo->folder, setting);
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
	buffer_add_text(out, SETTINGS);
	if (same(hash, "sha256"))
		buffer_add_text(out, "[extensions]\nobjectFormat = sha256\n");
	if (*reftable)
		buffer_add_text(
			out,
			"[extensions]\nrefStorage = reftable\n[reftable]\nlockTimeout = 30000\n");
	return 0;
}

static int share_name(int dir_fd, const char *common, const char *name)
{
	auto_free char *target = path_join(common, name);

	if (!target)
		return -ENOMEM;
	return symlinkat(target, dir_fd, name) < 0 ? -errno : 0;
}

/* A copy, so that a sandbox cannot change what counts as work from under another. */
static int copy_excludes(int dir_fd, const char *common)
{
	auto_buffer struct buffer text = { 0 };
	auto_free char *info = path_join(common, "info");

	if (!info || read_regular(info, "exclude", &text))
		return 0;
	return mkdirat(dir_fd, "info", 0700) < 0 ? -errno : put(dir_fd, "info/exclude", &text);
}

static int share_reftable(int fd, const char *common)
{
	int ret = share_name(fd, common, "reftable") ?: share_name(fd, common, "worktrees");

	if (!ret && (mkdirat(fd, GITREPO_MODEL, 0700) < 0 ||
		     mkdirat(fd, GITREPO_MODEL "/reftable", 0777) < 0))
		return -errno;
	ret = ret ?: put_line(fd, GITREPO_MODEL "/commondir", "..", "");
	return ret ?: put_line(fd, GITREPO_MODEL "/HEAD", "ref: ", NO_REF);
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
	fd = mkdir(folder, 0700) < 0 ? -errno : open_folder(AT_FDCWD, folder);
	ret = fd < 0 ? fd : put(fd, "config", &settings);
	ret = ret ?: put_line(fd, "HEAD", "ref: ", NO_REF);
	ret = ret ?: copy_excludes(fd, common);
	for (size_t i = 0; !ret && i < ARRAY_SIZE(shared); i++) {
		auto_free char *path = path_join(common, shared[i].name);
		struct stat st;

		if (path && shared[i].folder && (lstat(path, &st) < 0 || !S_ISDIR(st.st_mode)))
			return error_set(err, SBX_ERR_INVALID, "%s is missing or not a real folder",
					 path);
		ret = share_name(fd, common, shared[i].name);
	}
	if (!ret && reftable)
		ret = share_reftable(fd, common);
	return ret ? error_system(err, ret, "cannot make %s", folder) : 0;
}

bool gitrepo_has_reftable(const char *folder)
{
	auto_close int fd = open_folder(AT_FDCWD, folder);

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

/* Where an entry is while it is made or removed: git stops at one that is incomplete. */
static void name_draft(const struct gitrepo_entry *entry, char draft[NAME_MAX + 1])
{
	snprintf(draft, NAME_MAX + 1, "%s.tmp", entry->name);
}

static int copy_model(int shared, int fd)
{
	auto_close int from = open_folder(shared, GITREPO_MODEL "/reftable");
	auto_close int to = -1;
	int ret = from < 0 ? from : tree_remove(fd, "reftable", NULL);

	if (ret)
		return ret;
	to = mkdirat(fd, "reftable", 0777) < 0 ? -errno : open_folder(fd, "reftable");
	return to < 0 ? to : tree_copy(from, to, GIT_FILE_MAX, NULL, NULL);
}

static int put_checkout(int fd, const struct gitrepo_entry *entry)
{
	auto_close int shared = open_folder(AT_FDCWD, entry->shared);
	auto_buffer struct buffer index = { 0 };
	int ret = shared < 0 ? shared : file_read(shared, "index", INDEX_MAX, &index);

	ret = ret ?: put(fd, "index", &index);
	if (!ret && entry->reftable)
		ret = copy_model(shared, fd);
	return ret ?: put_line(fd, "HEAD", "ref: ", entry->reftable ? NO_REF : entry->ref);
}

static int put_dot_git(const struct gitrepo_entry *entry)
{
	auto_buffer struct buffer line = { 0 };
	auto_close int fd = open_folder(AT_FDCWD, entry->tree);

	buffer_printf(&line, "gitdir: %s/worktrees/%s\n", entry->common, entry->name);
	return fd < 0 ? fd : put(fd, ".git", &line);
}

int gitrepo_add_entry(const struct gitrepo_entry *entry)
{
	auto_close int common = open_folder(AT_FDCWD, entry->common);
	auto_close int entries = -1, fd = -1;
	char draft[NAME_MAX + 1];
	int ret;

	if (common < 0)
		return common;
	name_draft(entry, draft);
	fd = mkdirat(common, draft, 0777) < 0 ? -errno : open_folder(common, draft);
	ret = fd < 0 ? fd : put_checkout(fd, entry);
	ret = ret ?: put_line(fd, "commondir", "../..", "");
	ret = ret ?: put_line(fd, "gitdir", entry->tree, "/.git");
	ret = ret ?: put_dot_git(entry);
	if (ret)
		return ret;
	if (mkdirat(common, "worktrees", 0777) < 0 && errno != EEXIST)
		return -errno;
	entries = open_folder(common, "worktrees");
	if (entries < 0)
		return entries;
	return renameat(common, draft, entries, entry->name) < 0 ? -errno : 0;
}

static int open_entries(const struct gitrepo_entry *entry)
{
	auto_free char *path = path_join(entry->common, "worktrees");

	return path ? open_folder(AT_FDCWD, path) : -ENOMEM;
}

int gitrepo_reset_entry(const struct gitrepo_entry *entry)
{
	auto_close int entries = open_entries(entry);
	auto_close int fd = entries < 0 ? entries : open_folder(entries, entry->name);

	return fd < 0 ? fd : put_checkout(fd, entry);
}

int gitrepo_remove_entry(const struct gitrepo_entry *entry, struct sbx_error *err)
{
	auto_close int common = open_folder(AT_FDCWD, entry->common);
	auto_close int entries = open_entries(entry);
	char draft[NAME_MAX + 1];
	int ret;

	if (common < 0)
		return error_system(err, common, "cannot open %s", entry->common);
	name_draft(entry, draft);
	ret = tree_remove(common, draft, err);
	if (ret || entries < 0)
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
	auto_close int fd = parent ? open_folder(AT_FDCWD, parent) : -1;

	if (fd >= 0)
		unlinkat(fd, strrchr(path, '/') + 1, 0);
}
