// SPDX-License-Identifier: MIT
#include "serve/scratch.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/field.h"
#include "base/file.h"
#include "base/jsonc.h"
#include "base/path.h"
#include "base/text.h"

#define ROOT_NAME "sbx-scratch.v1"

/* Returns its real path, which the caller frees, or NULL. */
static char *find_root(bool make)
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	auto_free char *root = NULL;

	errno = ENOENT;
	if (state && *state == '/')
		root = path_join(state, ROOT_NAME);
	else if (home && *home == '/')
		root = path_join(home, ".local/state/" ROOT_NAME);
	if (!root || (make && file_make_dirs(root, 0700)))
		return NULL;
	return realpath(root, NULL);
}

int scratch_make(char **path, struct sbx_error *err)
{
	auto_free char *root = find_root(true);
	auto_free char *folder = root ? path_join(root, "XXXXXX") : NULL;
	auto_close int fd = folder ? open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	if (fd < 0 || flock(fd, LOCK_SH) < 0 || !mkdtemp(folder))
		return error_system(err, errno, "cannot make a scratch folder in ~/.local/state");
	*path = take_ptr(&folder);
	return take_fd(&fd);
}

bool scratch_holds(const char *path)
{
	auto_free char *root = strstr(path, "/" ROOT_NAME "/") ? find_root(false) : NULL;

	return root && path_is_within(path, root);
}

static bool is_about(struct json_object *item, const char *folder)
{
	auto_buffer struct buffer path = { 0 };

	text_unescape(&path, field_text(item, "path") ?: "");
	return path.failed || !strcmp(path.data ?: "", folder);
}

/* Returns whether a workspace or a snapshot still needs FOLDER. */
static bool discard_ended(const char *folder, struct json_object *workspaces,
			  struct json_object *snapshots)
{
	bool needed = false;

	for (size_t i = 0; i < jsonc_count(snapshots); i++)
		needed |= is_about(jsonc_item(snapshots, i), folder);
	for (size_t i = 0; i < jsonc_count(workspaces); i++) {
		struct json_object *item = jsonc_item(workspaces, i);
		const char *state = field_text(item, "state") ?: "";

		if (is_about(item, folder))
			needed |= strcmp(state, "kept") != 0 ||
				  sbx_workspace_discard(NULL, field_text(item, "id"), NULL);
	}
	return needed;
}

static struct json_object *fetch(int (*list)(char **json, struct sbx_error *err))
{
	auto_free char *text = NULL;

	return list(&text, NULL) ? NULL : json_tokener_parse(text);
}

void scratch_sweep(void)
{
	auto_free char *root = find_root(false);
	auto_closedir DIR *dir = root ? file_list(AT_FDCWD, root) : NULL;
	auto_json struct json_object *workspaces = NULL;
	auto_json struct json_object *snapshots = NULL;
	const struct dirent *entry;

	/* Whoever holds the lock has a sandbox, at whose end it will sweep. */
	if (!dir || flock(dirfd(dir), LOCK_EX | LOCK_NB) < 0)
		return;
	workspaces = fetch(sbx_workspace_list);
	snapshots = fetch(sbx_snapshot_list);
	while (workspaces && snapshots && (entry = file_list_next(dir))) {
		auto_free char *folder = path_join(root, entry->d_name);

		if (!folder || discard_ended(folder, workspaces, snapshots))
			continue;
		sbx_cache_remove(folder, NULL, NULL);
		/* One to which changes were applied is not empty, and stays. */
		rmdir(folder);
	}
}
