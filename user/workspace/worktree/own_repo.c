// SPDX-License-Identifier: MIT
/* The sandbox's own repository, and the user's rules for what a commit holds. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "rules/git/config.h"
#include "workspace/tree.h"
#include "workspace/worktree/gitfile.h"
#include "workspace/worktree/job.h"

static void add_entry(struct buffer *out, const char *section, const char *key, const char *value)
{
	struct git_config entry = { .has_value = true };
	size_t room = GIT_WRITTEN_MAX(strlen(key) + strlen(value));
	struct git_text text;

	buffer_printf(out, "[%s]\n", section);
	snprintf(entry.key, sizeof(entry.key), "%s", key);
	snprintf(entry.value, sizeof(entry.value), "%s", value);
	text = (struct git_text){ buffer_reserve(out, room), room };
	if (!text.data)
		return;
	git_config_write(&entry, GIT_ENTRY, &text);
	buffer_resize(out, out->size + text.size);
}

/* LISTING is from `git config -z`. The last value wins. */
static const char *find_value(const struct buffer *listing, const char *key)
{
	const char *value = NULL;

	for (size_t at = 0; at < listing->size; at += strlen(listing->data + at) + 1) {
		const char *line = listing->data + at;

		if (!strncmp(line, key, strlen(key)))
			value = line[strlen(key)] ? line + strlen(key) + 1 : "true";
	}
	return value;
}

static char *locate_users(const char *value, const char *usual, const char *top)
{
	const char *home = getenv("HOME") ?: "/", *settings = getenv("XDG_CONFIG_HOME");
	auto_buffer struct buffer path = { 0 };

	if (value && !strncmp(value, ":(optional)", strlen(":(optional)")))
		value += strlen(":(optional)");
	if (value)
		return strncmp(value, "~/", 2) ? path_join(top, value) : path_join(home, value + 2);
	if (settings && *settings)
		buffer_printf(&path, "%s/git/%s", settings, usual);
	else
		buffer_printf(&path, "%s/.config/git/%s", home, usual);
	return buffer_take(&path);
}

/* The rules are copied, so that one sandbox cannot change what counts as another's work. */
static int copy_rules(const struct gitrepo *repo, const struct buffer *listing, int fd)
{
	static const char *const files[][3] = { { "core.excludesfile", "ignore", "exclude" },
						{ "core.attributesfile", "attributes",
						  "attributes" } };
	auto_free char *info = path_join(repo->common, "info");
	auto_close int info_fd =
		mkdirat(fd, "info", 0700) < 0 ? -errno : gitfile_open_folder(fd, "info");
	int ret = info_fd < 0 ? info_fd : 0;

	for (size_t i = 0; !ret && i < ARRAY_SIZE(files); i++) {
		auto_free char *given =
			locate_users(find_value(listing, files[i][0]), files[i][1], repo->top);
		auto_free char *real = given ? realpath(given, NULL) : NULL;
		auto_free char *folder = real ? path_parent(real) : NULL;
		auto_buffer struct buffer text = { 0 };

		/* Git, too, passes over a file that it cannot read. */
		if (folder)
			gitfile_read(folder, basename(real), &text);
		if (info)
			gitfile_copy(info, files[i][2], info_fd);
		ret = gitfile_put(fd, files[i][1], &text);
	}
	return ret;
}

static int write_settings(const struct job *job, const struct buffer *listing, int fd)
{
	static const char *const keys[] = { "core.autocrlf", "core.eol" };
	auto_buffer struct buffer text = { 0 };
	auto_free char *ignore = path_join(job->real.folder, "ignore");
	auto_free char *attributes = path_join(job->real.folder, "attributes");

	if (!ignore || !attributes)
		return -ENOMEM;
	add_entry(&text, "core", "excludesfile", ignore);
	add_entry(&text, "core", "attributesfile", attributes);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (find_value(listing, keys[i]))
			add_entry(&text, "core", keys[i] + strlen("core."),
				  find_value(listing, keys[i]));
	return gitfile_put(fd, GITREPO_USER_SETTINGS, &text);
}

int worktree_take_settings(const struct job *job, const struct gitrepo *repo)
{
	const struct git_scope user = { repo->folder, .timeout_ms = GIT_TIMEOUT_MS,
					.as_user = true };
	auto_close int fd = gitfile_open_folder(AT_FDCWD, job->real.folder);
	auto_buffer struct buffer listing = { 0 };
	int ret = git_ask(&user,
			  GIT_ARGS("config", "-z", "--get-regexp",
				   "^core[.](excludesfile|attributesfile|autocrlf|eol)$"),
			  &listing, job->err);

	if (ret < 0)
		return ret;
	ret = fd < 0 ? fd : copy_rules(repo, &listing, fd);
	ret = ret ?: write_settings(job, &listing, fd);
	return ret ? error_system(job->err, ret, "cannot write to %s", job->real.folder) : 0;
}

/* Returns the new git folder, open. */
static int make_folder(const char *path, const char *const *folders)
{
	auto_close int fd = mkdir(path, 0777) < 0 ? -errno : gitfile_open_folder(AT_FDCWD, path);

	for (; fd >= 0 && *folders; folders++)
		if (mkdirat(fd, *folders, 0777) < 0)
			return -errno;
	return take_fd(&fd);
}

static void add_format(const struct job *job, struct buffer *text)
{
	buffer_add_text(text, "[core]\n\trepositoryformatversion = 1\n");
	if (strlen(job->base.id) == sizeof(job->base.id) - 1)
		add_entry(text, "extensions", "objectformat", "sha256");
}

static int copy_common(const struct job *job, int fd)
{
	auto_free char *info = path_join(job->real.folder, "info");
	auto_close int info_fd = gitfile_open_folder(fd, "info");

	if (!info || info_fd < 0)
		return info ? info_fd : -ENOMEM;
	return gitfile_copy(info, "exclude", info_fd) ?: gitfile_copy(info, "attributes", info_fd)
		       ?: gitfile_copy(job->real.folder, "index", fd)
		       ?: gitfile_copy(job->entry.common, "shallow", fd);
}

static int write_own(const struct job *job, const struct buffer *refs)
{
	auto_close int fd =
		make_folder(job->texts[TEXT_OWN].data, GIT_ARGS("objects", "objects/info", "refs",
								"refs/heads", "refs/tags", "info"));
	auto_free char *hooks = path_join(job->entry.common, "hooks");
	auto_free char *settings = path_join(job->entry.common, "config");
	auto_buffer struct buffer text = { 0 };
	int ret;

	if (fd < 0 || !hooks || !settings)
		return fd < 0 ? fd : -ENOMEM;
	add_format(job, &text);
	add_entry(&text, "core", "hookspath", hooks);
	add_entry(&text, "include", "path", settings);
	buffer_add_text(&text, "[core]\n\tbare = false\n\tsparsecheckout = false\n");
	ret = gitfile_put(fd, "config", &text) ?: gitfile_put(fd, "packed-refs", refs);
	ret = ret ?: gitfile_put_line(fd, "objects/info/alternates", job->entry.common, "/objects");
	ret = ret ?: copy_common(job, fd) ?: gitfile_put(job->workspace->folder_fd, FIRST_REFS, refs);
	return ret ?: gitfile_put_line(fd, "HEAD", "ref: ", job->entry.ref);
}

int worktree_make_own(const struct job *job)
{
	auto_buffer struct buffer refs = { 0 };
	int ret = git_run(&job->real, GIT_ARGS("for-each-ref", "--format=%(objectname) %(refname)"),
			  &refs, job->err);

	if (ret)
		return ret;
	buffer_add_text(&refs, "\n");
	/* After a crash, files that never reached the disk would look like the sandbox's work. */
	ret = write_own(job, &refs) ?: tree_sync_all(job->workspace->folder_fd);
	return ret ? error_system(job->err, ret, "cannot make %s", job->texts[TEXT_OWN].data) : 0;
}

static int write_seen(const struct job *job)
{
	auto_close int fd = make_folder(
		job->seen.folder, GIT_ARGS("objects", "objects/info", "objects/pack", "info"));
	const char *own = job->texts[TEXT_OWN].data;
	auto_free char *refs = path_join(own, "refs");
	auto_buffer struct buffer text = { 0 };
	auto_buffer struct buffer stores = { 0 };
	struct stat st;
	int ret;

	if (fd < 0 || !refs)
		return fd < 0 ? fd : -ENOMEM;
	buffer_add_text(&text, GITREPO_SETTINGS);
	add_format(job, &text);
	buffer_printf(&stores, "%s/objects\n%s/objects\n", job->entry.common, own);
	ret = gitfile_put(fd, "config", &text)
		      ?: gitfile_put(fd, "objects/info/alternates", &stores);
	ret = ret ?: copy_common(job, fd) ?: gitfile_copy(job->real.folder, GITREPO_USER_SETTINGS, fd);
	ret = ret ?: gitfile_put_line(fd, "HEAD", "ref: ", GITREPO_NO_REF);
	if (!ret && (lstat(refs, &st) < 0 || !S_ISDIR(st.st_mode)))
		return mkdirat(fd, "refs", 0700) < 0 ? -errno : 0;
	return ret ?: gitrepo_share_name(fd, own, "refs") ?: gitrepo_share_name(fd, own, "packed-refs");
}

int worktree_open_own(struct job *job)
{
	struct stat st;
	int ret;

	job->seen = job->real;
	if (!lstat(job->tree, &st) && S_ISDIR(st.st_mode))
		job->seen.tree = job->tree;
	else if (errno != ENOENT)
		return error_system(job->err, errno, "cannot reach %s", job->tree);
	if (job->is_linked)
		return 0;
	job->seen.folder = job->texts[TEXT_SEEN].data;
	job->seen.also_read = job->real.folder;
	ret = tree_remove(job->workspace->folder_fd, basename(job->seen.folder), job->err);
	if (ret)
		return ret;
	ret = write_seen(job);
	return ret ? error_system(job->err, ret, "cannot make %s", job->seen.folder) : 0;
}
