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
struct found {
	struct folder parent;
	char path[PATH_MAX];
	const char *name; /* in `path` */
	struct statx st;
};

static void found_done(struct found *found)
{
	folder_leave(&found->parent);
}

/* A command may have closed the folder to hide what it put there. */
static int look(struct found *found)
{
	int ret = entry_look(found->parent.fd, found->name, &found->st);

	if (ret == -EACCES && !folder_widen(&found->parent, S_IXUSR))
		ret = entry_look(found->parent.fd, found->name, &found->st);
	return ret;
}

static int descend(struct found *found, const char *name, mode_t mode)
{
	int fd = open_exact(found->parent.fd, name);

	folder_leave(&found->parent);
	found->parent = (struct folder){ fd < 0 ? -1 : fd, mode & 07777 };
	return fd < 0 ? fd : 0;
}

/* Cuts the path off at what it finds. */
static int locate(struct found *found)
{
	int ret = descend(found, "/", 0755);

	for (char *name = found->path + 1, *slash; !ret; name = slash + 1) {
		slash = strchr(name, '/');
		if (slash)
			*slash = '\0';
		found->name = name;
		ret = look(found);
		if (ret || !slash || S_ISLNK(found->st.stx_mode))
			break;
		ret = descend(found, name, found->st.stx_mode);
		*slash = '/';
	}
	return ret;
}

/* A folder that gets another parent has to be writable itself. */
static int move_into(struct found *found, int to_fd)
{
	auto_folder struct folder moved = { -1 };

	if (faccessat(found->parent.fd, ".", W_OK, AT_EACCESS))
		folder_widen(&found->parent, S_IWUSR | S_IXUSR);
	if (S_ISDIR(found->st.stx_mode) && !folder_enter(&moved, found->parent.fd, found->name))
		folder_widen(&moved, S_IWUSR);
	return renameat2(found->parent.fd, found->name, to_fd, found->name, RENAME_NOREPLACE)
		       ? -errno
		       : 0;
}

/* Makes a folder of its own in the store, and sets PATH to it. */
static int make_destination(struct buffer *path, struct sbx_error *err)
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

/*
 * For a store on another file system, or none: renames the entry aside first, and then copies it.
 */
static int move_by_copy(struct found *found, int dest_fd, struct buffer *kept,
			struct sbx_error *err)
{
	auto_buffer struct buffer dest = *kept;
	auto_close int aside_fd = -1;
	char aside[48];
	int ret;

	*kept = (struct buffer){ 0 };
	snprintf(aside, sizeof(aside), ".sbx-quarantine-%08x", arc4random());
	if (faccessat(found->parent.fd, ".", W_OK, AT_EACCESS))
		folder_widen(&found->parent, S_IWUSR | S_IXUSR);
	aside_fd = mkdirat(found->parent.fd, aside, 0700) ? -errno
							  : open_exact(found->parent.fd, aside);
	ret = aside_fd < 0 ? aside_fd : move_into(found, aside_fd);
	if (ret) {
		unlinkat(found->parent.fd, aside, AT_REMOVEDIR);
		return error_system(err, ret, "cannot move it");
	}
	if (dest_fd >= 0 && !tree_copy(aside_fd, dest_fd, UINT64_MAX, NULL, err)) {
		buffer_add_text(kept, dest.data);
		return syncfs(dest_fd) ? error_system(err, errno, "cannot write its copy")
				       : tree_remove(found->parent.fd, aside, err);
	}
	buffer_printf(kept, "%.*s%s", (int)(found->name - found->path), found->path, aside);
	return -EIO;
}

static struct json_object *take_away(struct found *found, const char *rule)
{
	struct json_object *entry = json_object_new_object();
	auto_buffer struct buffer kept = { 0 };
	struct sbx_error err;
	auto_close int dest_fd = make_destination(&kept, &err);
	int ret = dest_fd < 0 ? dest_fd : move_into(found, dest_fd);

	if (ret)
		ret = move_by_copy(found, dest_fd, &kept, &err);
	field_set_escaped(entry, "path", found->path);
	field_set_text(entry, "rule", rule);
	if (kept.size) {
		buffer_printf(&kept, "/%s", found->name);
		field_set_escaped(entry, "kept", kept.data);
	}
	if (ret)
		field_set_escaped(entry, "error", err.message);
	return entry;
}

static struct json_object *sweep_one(const char *path, const char *rule)
{
	auto_close int fd = open_exact(AT_FDCWD, path);
	auto_cleanup(found_done) struct found found = { .parent.fd = -1 };

	if (fd == -ENOENT || fd == -ENOTDIR)
		return NULL;
	snprintf(found.path, sizeof(found.path), "%s", path);
	return locate(&found) ? NULL : take_away(&found, rule);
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
