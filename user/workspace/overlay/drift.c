// SPDX-License-Identifier: MIT
#include "workspace/overlay/drift.h"

#include <string.h>

#include "base/system.h"
#include "workspace/inventory.h"
#include "workspace/overlay/changes_scan.h"
#include "workspace/overlay/overlay.h"

/* In the workspace's folder: the records of the layers that restores have replaced. */
#define APPLIED_FILE "applied"

struct past {
	struct inventory inventory;
	struct records known;
	struct dir_cursor upper, base;
};

static void past_done(struct past *past)
{
	inventory_close(&past->inventory);
	records_done(&past->known);
	dir_cursor_done(&past->upper);
	dir_cursor_done(&past->base);
}

/* Whether the snapshot has something of its own at PATH, or hides a folder above it. */
static bool is_covered(struct past *past, const char *path)
{
	for (const char *end = strchrnul(path, '/');; end = strchrnul(end + 1, '/')) {
		char part[PATH_MAX];
		const char *name;
		struct statx st;
		int fd;

		snprintf(part, sizeof(part), "%.*s", (int)(end - path), path);
		fd = dir_cursor_seek(&past->upper, part, &name);
		if (fd < 0 || entry_look(fd, name, &st))
			return false;
		if (!*end || !S_ISDIR(st.stx_mode) || changes_has_mark(fd, name, "opaque"))
			return true;
	}
}

static bool has_changed(struct past *past, const char *path)
{
	const struct record *record = records_find(&past->known, path);
	struct inventory_match match = inventory_find_path(&past->inventory, path);
	struct stamp was = record ? record->base : inventory_stamp(match), now;

	if (stamp_look(&past->base, path, &now))
		return true;
	if (!record && !match.listed)
		return !S_ISDIR(now.mode) && (!now.mode || now.ctime_ns > past->known.start_ns);
	was.ctime_ns = 0;
	return was.mode != now.mode || (!S_ISDIR(now.mode) && !stamp_matches(&was, &now));
}

static int refuse(const char *path, struct sbx_error *err)
{
	int ret = error_set(
		err, SBX_ERR_CONFLICT,
		"nothing was restored: %.600s was applied after the snapshot, which does not hold it",
		path);

	error_hint(
		err,
		"`sbxctl create --from SNAPSHOT` starts from it over the real folder as that is now");
	return ret;
}

static int load_applied(const struct workspace *workspace, const struct overlay_folders *folders,
			struct records *applied, struct sbx_error *err)
{
	int ret = journal_load(folders, applied, err);
	auto_records struct records earlier = { 0 };

	ret = ret ?: journal_read(workspace->folder_fd, APPLIED_FILE, &earlier, err);
	for (size_t i = 0; !ret && i < earlier.count; i++)
		ret = records_add(applied, &earlier.items[i]) ? error_memory(err) : 0;
	records_sort(applied);
	return ret == -ENOENT ? 0 : ret;
}

int drift_check(const struct workspace *workspace, int snapshot_fd, struct sbx_error *err)
{
	auto_overlay struct overlay_folders folders = OVERLAY_CLOSED;
	auto_close int layer_fd = open_exact(snapshot_fd, OVERLAY_LAYER);
	auto_close int upper_fd = changes_open_upper(layer_fd, err);
	auto_records struct records applied = { 0 };
	int ret = upper_fd < 0 ? upper_fd : overlay_open(workspace, &folders, err);
	auto_cleanup(past_done) struct past past = { .upper = { upper_fd },
						     .base = { folders.base_fd } };

	ret = ret ?: load_applied(workspace, &folders, &applied, err);
	if (ret || applied.count < 2)
		return ret;
	ret = journal_load(&(struct overlay_folders){ folders.base_fd, layer_fd }, &past.known,
			   err);
	ret = ret ?: inventory_open(layer_fd, &past.inventory, err);
	for (size_t i = 0; !ret && i < applied.count; i++)
		if (!is_covered(&past, applied.items[i].path) &&
		    has_changed(&past, applied.items[i].path))
			ret = refuse(applied.items[i].path, err);
	return ret ?: journal_write(workspace->folder_fd, APPLIED_FILE, &applied, err);
}
