// SPDX-License-Identifier: MIT
#include "lib/quarantine.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/system.h"
#include "policy/implied/storage.h"
#include "protocol/message.h"
#include "workspace/tree_entry.h"

/* What a command made: the protected name itself, or a symlink on the way to it. */
struct find {
	struct folder parent;
	char path[PATH_MAX];
	const char *name; /* in `path` */
	struct statx st;
};

static void find_done(struct find *find)
{
	folder_leave(&find->parent);
}

/* A command may have closed the folder to hide what it put there. */
static int look(struct find *find)
{
	int ret = entry_look(find->parent.fd, find->name, &find->st);

	if (ret == -EACCES && !folder_widen(&find->parent, S_IXUSR))
		ret = entry_look(find->parent.fd, find->name, &find->st);
	return ret;
}

static int descend(struct find *find, const char *name, mode_t mode)
{
	int fd = open_exact(find->parent.fd, name);

	folder_leave(&find->parent);
	find->parent = (struct folder){ fd < 0 ? -1 : fd, mode & 07777 };
	return fd < 0 ? fd : 0;
}

/* Cuts the path off at what it finds. */
static int locate(struct find *find)
{
	int ret = descend(find, "/", 0755);

	for (char *name = find->path + 1, *slash; !ret; name = slash + 1) {
		slash = strchr(name, '/');
		if (slash)
			*slash = '\0';
		find->name = name;
		ret = look(find);
		if (ret || !slash || S_ISLNK(find->st.stx_mode))
			break;
		ret = descend(find, name, find->st.stx_mode);
		*slash = '/';
	}
	return ret;
}

/* A folder that gets another parent has to be writable itself. */
static int move_into(struct find *find, int to_fd)
{
	auto_folder struct folder moved = { -1 };

	if (faccessat(find->parent.fd, ".", W_OK, AT_EACCESS))
		folder_widen(&find->parent, S_IWUSR | S_IXUSR);
	if (S_ISDIR(find->st.stx_mode) && !folder_enter(&moved, find->parent.fd, find->name))
		folder_widen(&moved, S_IWUSR);
	return renameat2(find->parent.fd, find->name, to_fd, find->name, RENAME_NOREPLACE) ? -errno
											   : 0;
}

/* Makes a folder of its own in the store, and sets PATH to it. */
static int make_cell(struct buffer *path, struct sbx_error *err)
{
	auto_free char *store = NULL;
	int ret = storage_make(&store, err);

	if (ret)
		return ret;
	buffer_printf(path, "%s/" STORAGE_QUARANTINE, store);
	ret = path->failed ? -ENOMEM : file_make_dirs(path->data, 0700);
	buffer_add_text(path, "/XXXXXX");
	if (!ret && (path->failed || !mkdtemp(path->data)))
		ret = path->failed ? -ENOMEM : -errno;
	ret = ret ?: open_exact(AT_FDCWD, path->data);
	return ret < 0 ? error_system(err, ret, "cannot make a folder in %s", store) : ret;
}

/* For a store on another file system, or none: the name goes first, and its content afterwards. */
static int move_by_copy(struct find *find, int cell_fd, struct buffer *kept, struct sbx_error *err)
{
	auto_buffer struct buffer cell = *kept;
	auto_close int aside_fd = -1;
	char aside[48];
	int ret;

	*kept = (struct buffer){ 0 };
	snprintf(aside, sizeof(aside), ".sbx-quarantine-%08x", arc4random());
	if (faccessat(find->parent.fd, ".", W_OK, AT_EACCESS))
		folder_widen(&find->parent, S_IWUSR | S_IXUSR);
	aside_fd =
		mkdirat(find->parent.fd, aside, 0700) ? -errno : open_exact(find->parent.fd, aside);
	ret = aside_fd < 0 ? aside_fd : move_into(find, aside_fd);
	if (ret) {
		unlinkat(find->parent.fd, aside, AT_REMOVEDIR);
		return error_system(err, ret, "cannot move it");
	}
	if (cell_fd >= 0 && !tree_copy(aside_fd, cell_fd, UINT64_MAX, NULL, err)) {
		buffer_add_text(kept, cell.data);
		return syncfs(cell_fd) ? error_system(err, errno, "cannot write its copy")
				       : tree_remove(find->parent.fd, aside, err);
	}
	buffer_printf(kept, "%.*s%s", (int)(find->name - find->path), find->path, aside);
	return -EIO;
}

static struct json_object *take_away(struct find *find, const char *rule)
{
	struct json_object *entry = json_object_new_object();
	auto_buffer struct buffer kept = { 0 };
	struct sbx_error err;
	auto_close int cell_fd = make_cell(&kept, &err);
	int ret = cell_fd < 0 ? cell_fd : move_into(find, cell_fd);

	if (ret)
		ret = move_by_copy(find, cell_fd, &kept, &err);
	field_set_escaped(entry, "path", find->path);
	field_set_text(entry, "rule", rule);
	if (kept.size) {
		buffer_printf(&kept, "/%s", find->name);
		field_set_escaped(entry, "kept", kept.data);
	}
	if (ret)
		field_set_escaped(entry, "error", err.message);
	return entry;
}

static struct json_object *sweep_one(const char *path, const char *rule)
{
	auto_close int fd = open_exact(AT_FDCWD, path);
	auto_cleanup(find_done) struct find find = { .parent.fd = -1 };

	if (fd == -ENOENT || fd == -ENOTDIR)
		return NULL;
	snprintf(find.path, sizeof(find.path), "%s", path);
	return locate(&find) ? NULL : take_away(&find, rule);
}

struct json_object *quarantine_sweep(const struct profile *profile, bool overlay)
{
	struct json_object *list = NULL;

	for (const char **pair = profile->unguarded; pair && pair[0] && pair[1]; pair += 2) {
		struct json_object *entry;

		if (overlay && path_is_within(pair[0], profile->workspace))
			continue;
		entry = sweep_one(pair[0], pair[1]);
		if (entry && (list = list ?: json_object_new_array()))
			json_object_array_add(list, entry);
	}
	return list;
}
