// SPDX-License-Identifier: MIT
#include "workspace/overlay/overlay.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "base/field.h"
#include "base/path.h"
#include "base/system.h"
#include "protocol/spec.h"
#include "workspace/disk_reserve.h"
#include "workspace/inventory.h"
#include "workspace/overlay/apply.h"
#include "workspace/overlay/changes_scan.h"

#define REPORTED_MAX 1000
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* Returns the new folder, open. */
static int make_folder(int dir_fd, const char *name, struct sbx_error *err)
{
	int fd = mkdirat(dir_fd, name, 0700) < 0 ? -1 : openat(dir_fd, name, OPEN_FOLDER);

	return fd < 0 ? error_system(err, errno, "cannot make an overlay's folder") : fd;
}

static int make_layer(int dir_fd, const char *name, int *upper_fd, struct sbx_error *err)
{
	auto_close int layer = make_folder(dir_fd, name, err);
	auto_close int work = layer < 0 ? layer : make_folder(layer, LAYER_WORK, err);

	*upper_fd = work < 0 ? work : make_folder(layer, LAYER_UPPER, err);
	return *upper_fd < 0 ? *upper_fd : take_fd(&layer);
}

/* Without user attributes the kernel mounts it anyway, and then fails to replace a folder. */
static int check_store(const struct workspace *workspace, struct sbx_error *err)
{
	struct statfs fs;
	int ret;

	if (fstatfs(workspace->folder_fd, &fs) < 0)
		return error_system(err, errno, "cannot examine %s", workspace->folder);
	if (fs.f_type == OVERLAYFS_SUPER_MAGIC || fs.f_type == NFS_SUPER_MAGIC)
		ret = error_set(err, SBX_ERR_UNENFORCEABLE,
				"an overlay cannot keep its changes on %s, where %s lies",
				fs.f_type == NFS_SUPER_MAGIC ? "NFS" : "overlayfs",
				workspace->folder);
	else if (fgetxattr(workspace->folder_fd, "user.sbx", NULL, 0) < 0 && errno == ENOTSUP)
		ret = error_set(
			err, SBX_ERR_UNENFORCEABLE,
			"an overlay needs user attributes, which the file system of %s lacks",
			workspace->folder);
	else
		return 0;
	error_hint(err, "set XDG_STATE_HOME to a folder on ext4, XFS or Btrfs");
	return ret;
}

static int open_origin(const struct workspace *workspace, struct sbx_error *err)
{
	int fd = open_exact(AT_FDCWD, workspace->origin);

	return fd < 0 ? error_system(err, fd, "cannot open %s", workspace->origin) : fd;
}

/* The view's top folder shows the status of the upper one. */
static int make_empty(const struct workspace *workspace, struct provision *out,
		      struct sbx_error *err)
{
	auto_overlay struct overlay_folders folders = { open_origin(workspace, err), -1 };
	auto_close int upper = -1;
	struct stat st;
	int ret;

	if (folders.base_fd < 0)
		return folders.base_fd;
	folders.layer_fd = make_layer(workspace->folder_fd, OVERLAY_LAYER, &upper, err);
	if (folders.layer_fd < 0)
		return folders.layer_fd;
	if (fstat(folders.base_fd, &st) < 0 ||
	    (fchown(upper, -1, st.st_gid) < 0 && errno != EPERM && errno != EINVAL) ||
	    fchmod(upper, st.st_mode & ALLPERMS) < 0 ||
	    futimens(upper, (struct timespec[]){ st.st_atim, st.st_mtim }) < 0)
		return error_system(err, errno, "cannot prepare an overlay of %s",
				    workspace->origin);
	ret = changes_begin(&folders, err);
	if (ret)
		return ret;
	out->inventory = inventory_begin(&folders);
	return out->inventory ? 0 : error_memory(err);
}

static int provision(struct workspace *workspace, struct provision *out, struct sbx_error *err)
{
	int ret = check_store(workspace, err);

	/* One that starts from a snapshot or another sandbox has its layer already. */
	if (!ret && faccessat(workspace->folder_fd, OVERLAY_LAYER, F_OK, 0) < 0)
		ret = make_empty(workspace, out, err);
	if (ret)
		return ret;
	out->layer = path_join(workspace->folder, OVERLAY_LAYER);
	return out->layer ? 0 : error_memory(err);
}

int overlay_open(const struct workspace *workspace, struct overlay_folders *folders,
		 struct sbx_error *err)
{
	folders->layer_fd = openat(workspace->folder_fd, OVERLAY_LAYER, OPEN_FOLDER);
	if (folders->layer_fd < 0)
		return error_system(err, errno, "cannot open the layer in %s", workspace->folder);
	folders->base_fd = open_origin(workspace, err);
	return folders->base_fd < 0 ? folders->base_fd : 0;
}

void overlay_close(struct overlay_folders *folders)
{
	close_fd(&folders->base_fd);
	close_fd(&folders->layer_fd);
}

static int copy_root(int from_layer, int to_layer, struct sbx_error *err)
{
	auto_close int from = open_exact(from_layer, OVERLAY_ROOT_UPPER);
	auto_close int layer = -1;
	auto_close int to = -1;

	if (from < 0)
		return from == -ENOENT ? 0
				       : error_system(err, from, "cannot open the root's layer");
	layer = make_layer(to_layer, LAYER_ROOT, &to, err);
	return layer < 0 ? layer : tree_copy(from, to, UINT64_MAX, NULL, err);
}

int overlay_copy(int from_fd, int to_fd, const char *name, struct sbx_error *err)
{
	auto_close int from_layer = open_exact(from_fd, OVERLAY_LAYER);
	auto_close int from = from_layer < 0 ? from_layer : open_exact(from_layer, LAYER_UPPER);
	auto_close int to_layer = -1;
	auto_close int to = -1;

	if (from < 0)
		return error_system(err, from, "cannot open the layer to copy");
	to_layer = make_layer(to_fd, name, &to, err);
	if (to_layer < 0)
		return to_layer;
	return tree_copy(from, to, UINT64_MAX, NULL, err)
		       ?: copy_root(from_layer, to_layer, err) ?: changes_inherit(from_layer, to_layer, err);
}

static const char *type_name(const struct change *change)
{
	mode_t mode = change->after.mode ?: change->before.mode;

	if (S_ISREG(mode))
		return "file";
	if (S_ISDIR(mode))
		return "directory";
	return S_ISLNK(mode) ? "symlink" : "other";
}

struct json_object *overlay_describe(const struct change *change)
{
	struct json_object *json = json_object_new_object();

	field_set_escaped(json, "path", change->path);
	field_set_text(json, "change", change_kind_name(change->kind));
	field_set_text(json, "type", type_name(change));
	field_set(json, "conflict",
		  change->conflict ? json_object_new_string(change->conflict) : NULL);
	return json;
}

int overlay_list(const struct workspace *workspace, const struct overlay_folders *folders,
		 struct changes *out, struct sbx_error *err)
{
	int ret = changes_list(folders, out, err);

	for (size_t i = 0; !ret && workspace->torn && i < out->count; i++)
		out->items[i].conflict = out->items[i].conflict ?: CONFLICT_TORN;
	return ret;
}

static int discard(struct workspace *workspace, struct sbx_error *err)
{
	auto_overlay struct overlay_folders folders = OVERLAY_CLOSED;
	int ret = overlay_open(workspace, &folders, NULL) ? 0 : apply_recover(&folders, err);

	return ret == -ENOSPC && disk_reserve_spend() ? apply_recover(&folders, err) : ret;
}

static void report_changes(const struct changes *changes, struct json_object *report)
{
	struct json_object *list = json_object_new_array();

	for (size_t i = 0; list && i < changes->count && i < REPORTED_MAX; i++)
		json_object_array_add(list, overlay_describe(&changes->items[i]));
	field_set_number(report, "change_count", changes->count);
	field_set(report, "changes", list);
}

/* Changes that cannot be listed may still be work, so they stay, and the report says why. */
static int release(struct workspace *workspace, struct json_object *report, struct sbx_error *err)
{
	auto_overlay struct overlay_folders folders = OVERLAY_CLOSED;
	auto_changes struct changes changes = { 0 };
	struct sbx_error failure;
	int ret = discard(workspace, &failure) ?: overlay_open(workspace, &folders, &failure);

	ret = ret ?: overlay_list(workspace, &folders, &changes, &failure);
	if (ret)
		field_set_escaped(report, "error", failure.message);
	else
		report_changes(&changes, report);
	return ret || changes.count;
}

const struct provider overlay_provider = { "overlay", provision, release, discard };
