// SPDX-License-Identifier: MIT
#include "pool/workspace/slot.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/file.h"
#include "policy/path.h"
#include "policy/storage.h"
#include "pool/workspace/reserve.h"
#include "pool/workspace/tree.h"
#include "pool/workspace/waiting.h"
#include "protocol/message.h"

#define RECORD "record"
#define RECORD_DRAFT "record~"
#define RECORD_MAX (1U << 20)
#define SLOTS_MAX 4096
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static const struct {
	const char *folder;
	const char *noun;
	const char *removal;
} shelves[] = {
	[SHELF_WORKSPACES] = { STORAGE_WORKSPACES, "workspace", "discard" },
	[SHELF_SNAPSHOTS] = { STORAGE_SNAPSHOTS, "snapshot", "snapshot remove" },
};

static bool is_id(const char *text)
{
	return text && strspn(text, "0123456789abcdef") == SANDBOX_ID_SIZE &&
	       !text[SANDBOX_ID_SIZE];
}

int shelf_open(enum shelf shelf, bool make, char **out, struct sbx_error *err)
{
	auto_free char *store = NULL;
	auto_free char *path = NULL;
	int ret = make ? storage_make(&store, err) : storage_find(&store, err);

	if (ret)
		return ret;
	path = path_join(store, shelves[shelf].folder);
	if (!path)
		return error_memory(err);
	ret = make && mkdir(path, 0700) < 0 && errno != EEXIST ? -1 : open(path, OPEN_FOLDER);
	if (ret < 0)
		return error_system(err, errno, "cannot open %s", path);
	if (out)
		*out = take_ptr(&path);
	return ret;
}

static int read_record(int dir_fd, const char *path, struct json_object **out)
{
	auto_buffer struct buffer text = { 0 };
	int ret = file_read(dir_fd, path, RECORD_MAX, &text);
	auto_json struct json_object *record = ret ? NULL : json_tokener_parse(text.data ?: "");

	if (field_number(record, "version") != SLOT_VERSION)
		return ret ?: -EBADMSG;
	*out = take_ptr(&record);
	return 0;
}

int shelf_visit(enum shelf shelf,
		int (*visit)(const char *id, struct json_object *record, void *context),
		void *context, struct sbx_error *err)
{
	auto_close int fd = shelf_open(shelf, false, NULL, err);
	auto_closedir DIR *dir = fd < 0 ? NULL : file_list(fd, ".");
	const struct dirent *entry;
	int ret = 0;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	if (!dir)
		return error_system(err, errno, "cannot list the %ss", shelves[shelf].noun);
	while (!ret && (entry = file_list_next(dir))) {
		auto_json struct json_object *record = NULL;
		char path[SANDBOX_ID_SIZE + sizeof("/" RECORD)];

		if (!is_id(entry->d_name))
			continue;
		stpcpy(stpcpy(path, entry->d_name), "/" RECORD);
		read_record(fd, path, &record);
		ret = visit(entry->d_name, record, context);
	}
	return ret;
}

void slot_close(struct slot *slot)
{
	/* A child that the caller forked meanwhile would keep the lock. */
	if (slot->path) {
		flock(slot->fd, LOCK_UN);
		close(slot->fd);
	}
	free(slot->path);
	json_object_put(slot->record);
	*slot = (struct slot){ 0 };
}

static int take(int shelf_fd, const char *shelf, const char *id, enum slot_lock lock,
		struct slot *slot, struct sbx_error *err)
{
	auto_close int fd = openat(shelf_fd, id, OPEN_FOLDER);
	int ret = fd >= 0 && lock == SLOT_WAIT ? waiting_lock(fd, id, err) : 0;
	struct stat st;

	if (ret)
		return ret;
	/* The one that held the lock may have removed it. */
	if (fd < 0 || (lock != SLOT_WAIT && flock(fd, LOCK_EX | LOCK_NB) < 0) ||
	    fstatat(shelf_fd, id, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return error_system(err, errno, "cannot open %s/%s", shelf, id);
	slot->path = path_join(shelf, id);
	if (!slot->path)
		return error_memory(err);
	memcpy(slot->id, id, sizeof(slot->id));
	slot->fd = take_fd(&fd);
	return 0;
}

static int check_room(enum shelf shelf, int fd, struct sbx_error *err)
{
	auto_closedir DIR *dir = file_list(fd, ".");
	const struct dirent *entry;
	size_t count = 0;
	int ret;

	while (dir && (entry = file_list_next(dir)))
		count += is_id(entry->d_name);
	if (count < SLOTS_MAX)
		return 0;
	ret = error_set(err, SBX_ERR_LIMIT, "a user may have %d %ss", SLOTS_MAX,
			shelves[shelf].noun);
	error_hint(err, "`sbxctl %s list` shows them, and `sbxctl %s ID` drops one",
		   shelves[shelf].noun, shelves[shelf].removal);
	return ret;
}

int slot_make(enum shelf shelf, struct slot *slot, struct sbx_error *err)
{
	auto_free char *path = NULL;
	auto_close int fd = shelf_open(shelf, true, &path, err);
	int ret = fd < 0 ? fd : check_room(shelf, fd, err);

	if (ret)
		return ret;
	/* Until it is locked, a sweep may take it for a leftover. */
	do {
		char id[SANDBOX_ID_SIZE + 1];
		uint64_t number;

		if (getrandom(&number, sizeof(number), 0) < 0)
			return error_system(err, errno, "cannot choose an ID");
		snprintf(id, sizeof(id), "%012" PRIx64, number >> 16);
		if (mkdirat(fd, id, 0700) < 0)
			return error_system(err, errno, "cannot make a folder in %s", path);
		ret = take(fd, path, id, SLOT_WAIT, slot, err);
	} while (ret == -ENOENT);
	if (ret)
		return ret;
	if (shelf == SHELF_WORKSPACES)
		reserve_fill(fd);
	slot->record = json_object_new_object();
	field_set_number(slot->record, "version", SLOT_VERSION);
	return 0;
}

static int not_found(enum shelf shelf, const char *id, struct sbx_error *err)
{
	int ret = error_set(err, SBX_ERR_NOT_FOUND, "there is no %s \"%.64s\"", shelves[shelf].noun,
			    id ?: "");

	error_hint(err, "`sbxctl %s list` shows them%s", shelves[shelf].noun,
		   shelf == SHELF_WORKSPACES ? "; a sandbox gets one with --workspace" : "");
	return ret;
}

int slot_open_any(enum shelf shelf, const char *id, enum slot_lock lock, struct slot *slot,
		  struct sbx_error *err)
{
	auto_free char *path = NULL;
	auto_close int fd = is_id(id) ? shelf_open(shelf, false, &path, err) : -ENOENT;
	int ret = fd < 0 ? fd : take(fd, path, id, lock, slot, err);

	if (ret == -ENOENT)
		return not_found(shelf, id, err);
	if (ret)
		return ret;
	slot->bare = read_record(slot->fd, RECORD, &slot->record) == -ENOENT;
	return 0;
}

int slot_open(enum shelf shelf, const char *id, enum slot_lock lock, struct slot *slot,
	      struct sbx_error *err)
{
	int ret = slot_open_any(shelf, id, lock, slot, err);

	if (ret || slot->record)
		return ret;
	if (slot->bare) {
		ret = not_found(shelf, id, err);
	} else {
		ret = error_set(err, SBX_ERR_INVALID,
				"%s/" RECORD " is damaged, or of another version of sbx",
				slot->path);
		error_hint(err, "`sbxctl %s %s` drops it", shelves[shelf].removal, id);
	}
	slot_close(slot);
	return ret;
}

static int sync_with_shelf(const struct slot *slot)
{
	auto_close int shelf_fd = openat(slot->fd, "..", OPEN_FOLDER);

	return shelf_fd < 0 || fsync(slot->fd) < 0 || fsync(shelf_fd) < 0 ? -errno : 0;
}

int slot_save(const struct slot *slot, bool lasting, struct sbx_error *err)
{
	const char *text = slot->record ? json_text(slot->record) : NULL;
	auto_close int fd =
		openat(slot->fd, RECORD_DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	int ret = fd < 0 ? -errno : text ? file_write_fd(fd, text, strlen(text)) : -ENOMEM;

	if (!ret &&
	    ((lasting && fsync(fd) < 0) || renameat(slot->fd, RECORD_DRAFT, slot->fd, RECORD) < 0))
		ret = -errno;
	if (!ret && lasting)
		ret = sync_with_shelf(slot);
	return ret ? error_system(err, ret, "cannot write %s/" RECORD, slot->path) : 0;
}

struct json_object *slot_peek(enum shelf shelf, const char *id)
{
	auto_close int fd = is_id(id) ? shelf_open(shelf, false, NULL, NULL) : -ENOENT;
	char path[SANDBOX_ID_SIZE + sizeof("/" RECORD)];
	struct json_object *record = NULL;

	if (fd < 0)
		return NULL;
	stpcpy(stpcpy(path, id), "/" RECORD);
	read_record(fd, path, &record);
	return record;
}

int slot_remove(struct slot *slot, struct sbx_error *err)
{
	auto_close int shelf_fd = openat(slot->fd, "..", OPEN_FOLDER);
	int ret = 0;

	if (shelf_fd < 0 || (unlinkat(slot->fd, RECORD, 0) < 0 && errno != ENOENT))
		ret = error_system(err, errno, "cannot remove %s", slot->path);
	ret = ret ?: tree_remove(shelf_fd, slot->id, err);
	slot_close(slot);
	return ret;
}
