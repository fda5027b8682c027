// SPDX-License-Identifier: MIT
#include "workspace/overlay/snapshot.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/field.h"
#include "base/file.h"
#include "base/system.h"
#include "protocol/machine.h"
#include "protocol/spec.h"
#include "workspace/overlay/overlay.h"

#define QUOTA_FILE "quota"
#define SIZE_FILE "size" /* of a snapshot that has no record yet */
#define QUOTA_TEXT_MAX 32

static const char *const temporary_names[TEMPORARY_COUNT] = { "tmp", "var-tmp", "shm" };

void temporaries_close(struct temporaries *folders)
{
	for (int i = 0; i < TEMPORARY_COUNT; i++)
		close_fd(&folders->fds[i]);
}

int temporaries_open(int folder_fd, struct temporaries *folders, struct sbx_error *err)
{
	for (int i = 0; i < TEMPORARY_COUNT; i++) {
		int fd = open_exact(folder_fd, temporary_names[i]);

		if (fd < 0 && fd != -ENOENT)
			return error_system(err, fd, "cannot open the snapshot's %s",
					    temporary_names[i]);
		folders->fds[i] = fd < 0 ? -1 : fd;
	}
	return 0;
}

int temporaries_copy(const struct temporaries *from, const struct temporaries *to,
		     struct sbx_error *err)
{
	int ret = 0;

	for (int i = 0; !ret && i < TEMPORARY_COUNT; i++)
		if (from->fds[i] >= 0 && to->fds[i] >= 0)
			ret = tree_copy(from->fds[i], to->fds[i], UINT64_MAX, NULL, err);
	return ret;
}

static uint64_t read_number(int fd, const char *path, int *ret)
{
	auto_buffer struct buffer text = { 0 };

	*ret = file_read(fd, path, QUOTA_TEXT_MAX, &text);
	return strtoull(text.data ?: "", NULL, 10);
}

static int write_number(int fd, const char *path, uint64_t number)
{
	char text[QUOTA_TEXT_MAX];

	return file_replace(fd, path, text, snprintf(text, sizeof(text), "%" PRIu64 "\n", number),
			    0600);
}

struct usage {
	int dir_fd;
	uint64_t bytes;
};

/* Also removes what a killed client left half made or half removed. */
static int count_one(const char *id, struct json_object *record, void *context)
{
	char path[SBX_ID_LENGTH + sizeof("/" SIZE_FILE)];
	auto_store_entry struct store_entry stored = { 0 };
	struct usage *usage = context;
	int unused;

	if (!record &&
	    !store_entry_open_any(STORE_DIR_SNAPSHOTS, id, STORE_ENTRY_IF_FREE, &stored, NULL) &&
	    stored.bare)
		store_entry_remove(&stored, NULL);
	stpcpy(stpcpy(path, id), "/" SIZE_FILE);
	usage->bytes +=
		record ? field_number(record, "bytes") : read_number(usage->dir_fd, path, &unused);
	return 0;
}

int snapshot_quota(uint64_t bytes, uint64_t *quota, uint64_t *used, struct sbx_error *err)
{
	auto_close int fd = store_dir_open(STORE_DIR_SNAPSHOTS, true, NULL, err);
	int ret = fd >= 0 && bytes ? write_number(fd, QUOTA_FILE, bytes) : 0;
	struct usage usage = { fd };

	if (fd < 0 || ret)
		return ret ? error_system(err, ret, "cannot write the snapshots' quota") : fd;
	*quota = read_number(fd, QUOTA_FILE, &ret);
	if (ret == -ENOENT)
		*quota = SNAPSHOT_QUOTA_DEFAULT;
	if (!*quota) {
		ret = error_system(err, ret ?: EBADMSG, "cannot read the snapshots' quota");
		error_hint(err, "`sbxctl snapshot quota SIZE` sets it anew");
		return ret;
	}
	ret = store_dir_visit(STORE_DIR_SNAPSHOTS, count_one, &usage, err);
	*used = usage.bytes;
	return ret;
}

static int measure(int workspace_fd, const struct temporaries *folders, struct tree_size *size,
		   struct sbx_error *err)
{
	auto_close int upper = open_exact(workspace_fd, OVERLAY_LAYER "/" LAYER_UPPER);
	int ret = upper < 0 ? error_system(err, upper, "cannot open the layer to copy")
			    : tree_measure(upper, size, err);
	auto_close int root = open_exact(workspace_fd, OVERLAY_LAYER "/" OVERLAY_ROOT_UPPER);

	if (!ret && root >= 0)
		ret = tree_measure(root, size, err);
	for (int i = 0; !ret && i < TEMPORARY_COUNT; i++)
		if (folders->fds[i] >= 0)
			ret = tree_measure(folders->fds[i], size, err);
	return ret;
}

/*
 * Each snapshot writes its size before it sums the others', so concurrent ones cannot pass the
 * quota.
 */
static int reserve_quota(const struct snapshot *snapshot, uint64_t bytes, struct sbx_error *err)
{
	int ret = write_number(snapshot->stored.fd, SIZE_FILE, bytes);
	uint64_t quota = 0, used = 0;

	if (ret)
		return error_system(err, ret, "cannot write to %s", snapshot->stored.path);
	ret = snapshot_quota(0, &quota, &used, err);
	if (ret || used <= quota)
		return ret;
	ret = error_set(err, SBX_ERR_LIMIT,
			"the snapshot does not fit: it takes %" PRIu64
			" bytes, and its quota is %" PRIu64 " bytes, of which %" PRIu64 " are used",
			bytes, quota, used - bytes);
	error_hint(
		err,
		"`sbxctl snapshot remove` frees some, and `sbxctl snapshot quota SIZE` allows more");
	return ret;
}

static int save_temporary(int from_fd, int folder_fd, const char *name, struct sbx_error *err)
{
	auto_close int fd =
		mkdirat(folder_fd, name, 0700) < 0 ? -errno : open_exact(folder_fd, name);

	if (fd < 0)
		return error_system(err, fd, "cannot make the snapshot's %s", name);
	return tree_copy(from_fd, fd, UINT64_MAX, NULL, err);
}

static int copy_all(const struct snapshot *snapshot, int workspace_fd,
		    const struct temporaries *folders, struct sbx_error *err)
{
	int fd = snapshot->stored.fd, ret = overlay_copy(workspace_fd, fd, OVERLAY_LAYER, err);

	for (int i = 0; !ret && i < TEMPORARY_COUNT; i++)
		if (folders->fds[i] >= 0)
			ret = save_temporary(folders->fds[i], fd, temporary_names[i], err);
	if (ret)
		return ret;
	ret = tree_sync_all(fd);
	return ret ? error_system(err, ret, "cannot write the snapshot to disk") : 0;
}

int snapshot_fill(struct snapshot *snapshot, const struct store_entry *workspace,
		  const struct temporaries *folders, struct sbx_error *err)
{
	struct json_object *record = snapshot->stored.record;
	auto_close int machine_fd = open_exact(snapshot->stored.fd, MACHINE_FOLDER);
	struct tree_size size = { 0 };
	int ret = machine_fd < 0 ? 0 : tree_measure(machine_fd, &size, err);

	ret = ret ?: measure(workspace->fd, folders, &size, err);
	ret = ret ?: reserve_quota(snapshot, size.bytes, err);
	ret = ret ?: copy_all(snapshot, workspace->fd, folders, err);
	if (ret)
		return ret;
	field_set_text(record, "sandbox", workspace->id);
	field_set_text(record, "origin", field_text(workspace->record, "origin"));
	field_set_text(record, "policy", field_text(workspace->record, "policy"));
	field_set_text(record, "image", field_text(workspace->record, "image"));
	field_set_text(record, "image_id", field_text(workspace->record, "image_id"));
	field_set_flag(record, "best_effort", field_flag(workspace->record, "best_effort"));
	field_set_flag(record, "explain", field_flag(workspace->record, "explain"));
	field_set_flag(record, "no_supervisor", field_flag(workspace->record, "no_supervisor"));
	field_set_flag(record, "emulate", field_flag(workspace->record, "emulate"));
	field_set_number(record, "time_us", clock_wall_us());
	field_set_number(record, "bytes", size.bytes);
	field_set_number(record, "entries", size.entries);
	ret = store_entry_save(&snapshot->stored, true, err);
	snapshot->whole = !ret;
	return ret;
}

void snapshot_done(struct snapshot *snapshot)
{
	if (snapshot->stored.path && !snapshot->whole)
		store_entry_remove(&snapshot->stored, NULL);
	store_entry_close(&snapshot->stored);
}

int snapshot_describe(const char *id, struct json_object **record, struct sbx_error *err)
{
	auto_store_entry struct store_entry stored = { 0 };
	int ret = store_entry_open(STORE_DIR_SNAPSHOTS, id, STORE_ENTRY_WAIT, &stored, err);

	if (!ret)
		*record = take_ptr(&stored.record);
	return ret;
}

int snapshot_open(const char *id, const char *origin, struct store_entry *stored,
		  struct sbx_error *err)
{
	int ret = store_entry_open(STORE_DIR_SNAPSHOTS, id, STORE_ENTRY_WAIT, stored, err);
	const char *taken_in = field_text(stored->record, "origin") ?: "";

	if (!ret && strcmp(taken_in, origin) != 0)
		return error_set(err, SBX_ERR_INVALID,
				 "snapshot %s holds changes to %.400s, not to %.400s", id, taken_in,
				 origin);
	return ret;
}
