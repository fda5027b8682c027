// SPDX-License-Identifier: MIT
#include "pool/workspace/snapshot.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/system.h"
#include "pool/workspace/overlay.h"
#include "protocol/message.h"

#define QUOTA_FILE "quota"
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

/* Also removes what a killed client left half made or half removed. */
static int count_one(const char *id, struct json_object *record, void *used)
{
	auto_slot struct slot slot = { 0 };

	*(uint64_t *)used += field_number(record, "bytes");
	if (!record && !slot_open_any(SHELF_SNAPSHOTS, id, SLOT_IF_FREE, &slot, NULL) && slot.bare)
		slot_remove(&slot, NULL);
	return 0;
}

static int read_quota(int shelf_fd, uint64_t *quota, struct sbx_error *err)
{
	auto_buffer struct buffer text = { 0 };
	int ret = file_read(shelf_fd, QUOTA_FILE, QUOTA_TEXT_MAX, &text);

	*quota = ret == -ENOENT ? SNAPSHOT_QUOTA_DEFAULT
		 : ret		? 0
				: strtoull(text.data ?: "", NULL, 10);
	if (*quota)
		return 0;
	ret = error_system(err, ret ?: EBADMSG, "cannot read the snapshots' quota");
	error_hint(err, "`sbxctl snapshot quota SIZE` sets it anew");
	return ret;
}

static int lock_shelf(struct sbx_error *err)
{
	auto_close int fd = shelf_open(SHELF_SNAPSHOTS, true, NULL, err);

	if (fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
		return error_system(err, errno, "cannot lock the snapshots");
	return take_fd(&fd);
}

static void unlock_shelf(int *fd)
{
	if (*fd >= 0)
		flock(*fd, LOCK_UN);
	close_fd(fd);
}

int snapshot_quota(uint64_t bytes, uint64_t *quota, uint64_t *used, struct sbx_error *err)
{
	auto_cleanup(unlock_shelf) int fd = lock_shelf(err);
	char text[QUOTA_TEXT_MAX];
	int size = snprintf(text, sizeof(text), "%" PRIu64 "\n", bytes);
	int ret = fd >= 0 && bytes ? file_replace(fd, QUOTA_FILE, text, size, 0600) : 0;

	if (fd < 0 || ret)
		return ret ? error_system(err, ret, "cannot store the snapshots' quota") : fd;
	*used = 0;
	return read_quota(fd, quota, err) ?: shelf_visit(SHELF_SNAPSHOTS, count_one, used, err);
}

int snapshot_begin(struct snapshot *snapshot, struct sbx_error *err)
{
	int ret;

	snapshot->shelf_fd = lock_shelf(err);
	if (snapshot->shelf_fd < 0)
		return snapshot->shelf_fd;
	ret = read_quota(snapshot->shelf_fd, &snapshot->quota, err);
	ret = ret ?: shelf_visit(SHELF_SNAPSHOTS, count_one, &snapshot->used, err);
	return ret ?: slot_make(SHELF_SNAPSHOTS, &snapshot->slot, err);
}

static int save_temporary(int from_fd, int folder_fd, const char *name, uint64_t limit,
			  struct tree_size *size, struct sbx_error *err)
{
	auto_close int fd =
		mkdirat(folder_fd, name, 0700) < 0 ? -errno : open_exact(folder_fd, name);

	if (fd < 0)
		return error_system(err, fd, "cannot make the snapshot's %s", name);
	return tree_copy(from_fd, fd, limit, size, err);
}

static int copy_all(const struct snapshot *snapshot, int workspace_fd,
		    const struct temporaries *folders, struct tree_size *total,
		    struct sbx_error *err)
{
	uint64_t room = snapshot->quota > snapshot->used ? snapshot->quota - snapshot->used : 0;
	int ret = overlay_copy(workspace_fd, snapshot->slot.fd, OVERLAY_LAYER, room, total, err);

	for (int i = 0; !ret && i < TEMPORARY_COUNT; i++) {
		struct tree_size size = { 0 };

		if (folders->fds[i] >= 0)
			ret = save_temporary(folders->fds[i], snapshot->slot.fd, temporary_names[i],
					     room - total->bytes, &size, err);
		total->bytes += size.bytes;
		total->entries += size.entries;
	}
	if (ret != -E2BIG)
		return ret;
	error_prefix(err,
		     "the snapshot does not fit (its quota is %" PRIu64 " bytes, of which %" PRIu64
		     " are used)",
		     snapshot->quota, snapshot->used);
	error_hint(
		err,
		"`sbxctl snapshot remove` frees some, and `sbxctl snapshot quota SIZE` allows more");
	return ret;
}

int snapshot_fill(struct snapshot *snapshot, const struct slot *workspace,
		  const struct temporaries *folders, struct sbx_error *err)
{
	struct json_object *record = snapshot->slot.record;
	struct tree_size size = { 0 };
	int ret = copy_all(snapshot, workspace->fd, folders, &size, err);

	if (ret)
		return ret;
	field_set_text(record, "sandbox", workspace->id);
	field_set_text(record, "origin", field_text(workspace->record, "origin"));
	field_set_text(record, "policy", field_text(workspace->record, "policy"));
	field_set_flag(record, "best_effort", field_flag(workspace->record, "best_effort"));
	field_set_flag(record, "explain", field_flag(workspace->record, "explain"));
	field_set_flag(record, "no_supervisor", field_flag(workspace->record, "no_supervisor"));
	field_set_number(record, "time_us", clock_wall_us());
	field_set_number(record, "bytes", size.bytes);
	field_set_number(record, "entries", size.entries);
	ret = slot_save(&snapshot->slot, err);
	snapshot->whole = !ret;
	return ret;
}

void snapshot_done(struct snapshot *snapshot)
{
	if (snapshot->slot.path && !snapshot->whole)
		slot_remove(&snapshot->slot, NULL);
	slot_close(&snapshot->slot);
	unlock_shelf(&snapshot->shelf_fd);
}

int snapshot_describe(const char *id, struct json_object **record, struct sbx_error *err)
{
	auto_slot struct slot slot = { 0 };
	int ret = slot_open(SHELF_SNAPSHOTS, id, SLOT_WAIT, &slot, err);

	if (!ret)
		*record = take_ptr(&slot.record);
	return ret;
}

int snapshot_open(const char *id, const char *origin, struct slot *slot, struct sbx_error *err)
{
	int ret = slot_open(SHELF_SNAPSHOTS, id, SLOT_WAIT, slot, err);
	const char *taken_in = field_text(slot->record, "origin") ?: "";

	if (!ret && strcmp(taken_in, origin) != 0)
		return error_set(err, SBX_ERR_INVALID,
				 "snapshot %s holds changes to %.400s, not to %.400s", id, taken_in,
				 origin);
	return ret;
}
