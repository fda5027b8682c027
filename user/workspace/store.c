// SPDX-License-Identifier: MIT
#include "workspace/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/field.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/implied/storage.h"
#include "workspace/disk_reserve.h"
#include "workspace/tree.h"
#include "workspace/waiting.h"

#define RECORD "record"
#define RECORD_DRAFT "record~"
#define RECORD_MAX (1U << 20)
#define STORE_ENTRIES_MAX 4096
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static const struct {
	const char *folder;
	const char *noun;
	const char *removal;
} store_dirs[] = {
	[STORE_DIR_WORKSPACES] = { STORAGE_WORKSPACES, "workspace", "discard" },
	[STORE_DIR_SNAPSHOTS] = { STORAGE_SNAPSHOTS, "snapshot", "snapshot remove" },
};

int store_dir_open(enum store_dir which, bool make, char **out, struct sbx_error *err)
{
	auto_free char *store = NULL;
	auto_free char *path = NULL;
	int ret = make ? storage_make(&store, err) : storage_find(&store, err);

	if (ret)
		return ret;
	path = path_join(store, store_dirs[which].folder);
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

	if (field_number(record, "version") != STORE_ENTRY_VERSION)
		return ret ?: -EBADMSG;
	*out = take_ptr(&record);
	return 0;
}

int store_dir_visit(enum store_dir which,
		    int (*visit)(const char *id, struct json_object *record, void *context),
		    void *context, struct sbx_error *err)
{
	auto_close int fd = store_dir_open(which, false, NULL, err);
	auto_closedir DIR *dir = fd < 0 ? NULL : file_list(fd, ".");
	const struct dirent *entry;
	int ret = 0;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	if (!dir)
		return error_system(err, errno, "cannot list the %ss", store_dirs[which].noun);
	while (!ret && (entry = file_list_next(dir))) {
		auto_json struct json_object *record = NULL;
		char path[SBX_ID_LENGTH + sizeof("/" RECORD)];

		if (!sandbox_is_id(entry->d_name))
			continue;
		stpcpy(stpcpy(path, entry->d_name), "/" RECORD);
		read_record(fd, path, &record);
		ret = visit(entry->d_name, record, context);
	}
	return ret;
}

struct name_search {
	const char *name;
	char *id;
	unsigned int count;
};

static int match_name(const char *id, struct json_object *record, void *context)
{
	struct name_search *search = context;

	if (!strcmp(field_text(record, "name") ?: "", search->name) && !search->count++)
		memcpy(search->id, id, SBX_ID_LENGTH + 1);
	return 0;
}

unsigned int store_find_name(const char *name, char id[SBX_ID_LENGTH + 1])
{
	struct name_search search = { name, id };

	if (name && !sandbox_name_check(name, NULL))
		store_dir_visit(STORE_DIR_WORKSPACES, match_name, &search, NULL);
	return search.count;
}

/* Returns the ID that GIVEN stands for, or NULL. Two agents can each have granted one name. */
static const char *resolve(enum store_dir which, const char *given, char id[SBX_ID_LENGTH + 1])
{
	if (sandbox_is_id(given))
		return given;
	return which == STORE_DIR_WORKSPACES && store_find_name(given, id) == 1 ? id : NULL;
}

void store_entry_close(struct store_entry *stored)
{
	/* A child that the caller forked meanwhile would keep the lock. */
	if (stored->path) {
		flock(stored->fd, LOCK_UN);
		close(stored->fd);
	}
	free(stored->path);
	json_object_put(stored->record);
	*stored = (struct store_entry){ 0 };
}

static int take(int dir_fd, const char *dir_path, const char *id, enum store_entry_lock lock,
		struct store_entry *stored, struct sbx_error *err)
{
	auto_close int fd = openat(dir_fd, id, OPEN_FOLDER);
	int ret = fd >= 0 && lock == STORE_ENTRY_WAIT ? waiting_lock(fd, id, err) : 0;
	struct stat st;

	if (ret)
		return ret;
	/* The one that held the lock may have removed it. */
	if (fd < 0 || (lock != STORE_ENTRY_WAIT && flock(fd, LOCK_EX | LOCK_NB) < 0) ||
	    fstatat(dir_fd, id, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return error_system(err, errno, "cannot open %s/%s", dir_path, id);
	stored->path = path_join(dir_path, id);
	if (!stored->path)
		return error_memory(err);
	memcpy(stored->id, id, sizeof(stored->id));
	stored->fd = take_fd(&fd);
	return 0;
}

static int check_room(enum store_dir which, int fd, struct sbx_error *err)
{
	auto_closedir DIR *dir = file_list(fd, ".");
	const struct dirent *entry;
	size_t count = 0;
	int ret;

	while (dir && (entry = file_list_next(dir)))
		count += sandbox_is_id(entry->d_name);
	if (count < STORE_ENTRIES_MAX)
		return 0;
	ret = error_set(err, SBX_ERR_LIMIT, "a user may have %d %ss", STORE_ENTRIES_MAX,
			store_dirs[which].noun);
	error_hint(err, "`sbxctl %s list` shows them, and `sbxctl %s ID` drops one",
		   store_dirs[which].noun, store_dirs[which].removal);
	return ret;
}

int store_entry_make(enum store_dir which, struct store_entry *stored, struct sbx_error *err)
{
	auto_free char *path = NULL;
	auto_close int fd = store_dir_open(which, true, &path, err);
	int ret = fd < 0 ? fd : check_room(which, fd, err);

	if (ret)
		return ret;
	/* Until it is locked, a sweep may take it for a leftover. */
	do {
		char id[SBX_ID_LENGTH + 1];
		uint64_t number;

		if (getrandom(&number, sizeof(number), 0) < 0)
			return error_system(err, errno, "cannot choose an ID");
		snprintf(id, sizeof(id), "%012" PRIx64, number >> 16);
		if (mkdirat(fd, id, 0700) < 0)
			return error_system(err, errno, "cannot make a folder in %s", path);
		ret = take(fd, path, id, STORE_ENTRY_WAIT, stored, err);
	} while (ret == -ENOENT);
	if (ret)
		return ret;
	if (which == STORE_DIR_WORKSPACES)
		disk_reserve_fill(fd);
	stored->record = json_object_new_object();
	field_set_number(stored->record, "version", STORE_ENTRY_VERSION);
	return 0;
}

static int not_found(enum store_dir which, const char *id, struct sbx_error *err)
{
	int ret = error_set(err, SBX_ERR_NOT_FOUND, "there is no %s \"%.64s\"",
			    store_dirs[which].noun, id ?: "");

	error_hint(err, "`sbxctl %s list` shows them%s", store_dirs[which].noun,
		   which == STORE_DIR_WORKSPACES ? "; a sandbox gets one with --workspace" : "");
	return ret;
}

int store_entry_open_any(enum store_dir which, const char *given, enum store_entry_lock lock,
			 struct store_entry *stored, struct sbx_error *err)
{
	char room[SBX_ID_LENGTH + 1];
	const char *id = resolve(which, given, room);
	auto_free char *path = NULL;
	auto_close int fd = id ? store_dir_open(which, false, &path, err) : -ENOENT;
	int ret = fd < 0 ? fd : take(fd, path, id, lock, stored, err);

	if (ret == -ENOENT)
		return not_found(which, given, err);
	if (ret)
		return ret;
	stored->bare = read_record(stored->fd, RECORD, &stored->record) == -ENOENT;
	return 0;
}

int store_entry_open(enum store_dir which, const char *id, enum store_entry_lock lock,
		     struct store_entry *stored, struct sbx_error *err)
{
	int ret = store_entry_open_any(which, id, lock, stored, err);

	if (ret || stored->record)
		return ret;
	if (stored->bare) {
		ret = not_found(which, id, err);
	} else {
		ret = error_set(err, SBX_ERR_INVALID,
				"%s/" RECORD " is damaged, or of another version of sbx",
				stored->path);
		error_hint(err, "`sbxctl %s %s` drops it", store_dirs[which].removal, id);
	}
	store_entry_close(stored);
	return ret;
}

static int sync_with_store_dir(const struct store_entry *stored)
{
	auto_close int dir_fd = openat(stored->fd, "..", OPEN_FOLDER);

	return dir_fd < 0 || fsync(stored->fd) < 0 || fsync(dir_fd) < 0 ? -errno : 0;
}

int store_entry_save(const struct store_entry *stored, bool lasting, struct sbx_error *err)
{
	const char *text = stored->record ? json_text(stored->record) : NULL;
	auto_close int fd =
		openat(stored->fd, RECORD_DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	int ret = fd < 0 ? -errno : 0;

	if (!ret)
		ret = text ? file_write_fd(fd, text, strlen(text)) : -ENOMEM;
	if (!ret && ((lasting && fsync(fd) < 0) ||
		     renameat(stored->fd, RECORD_DRAFT, stored->fd, RECORD) < 0))
		ret = -errno;
	if (!ret && lasting)
		ret = sync_with_store_dir(stored);
	return ret ? error_system(err, ret, "cannot write %s/" RECORD, stored->path) : 0;
}

struct json_object *store_entry_peek(enum store_dir which, const char *given)
{
	char room[SBX_ID_LENGTH + 1];
	const char *id = resolve(which, given, room);
	auto_close int fd = id ? store_dir_open(which, false, NULL, NULL) : -ENOENT;
	char path[SBX_ID_LENGTH + sizeof("/" RECORD)];
	struct json_object *record = NULL;

	if (fd < 0)
		return NULL;
	stpcpy(stpcpy(path, id), "/" RECORD);
	read_record(fd, path, &record);
	return record;
}

int store_entry_remove(struct store_entry *stored, struct sbx_error *err)
{
	auto_close int dir_fd = openat(stored->fd, "..", OPEN_FOLDER);
	int ret = 0;

	if (dir_fd < 0 || (unlinkat(stored->fd, RECORD, 0) < 0 && errno != ENOENT))
		ret = error_system(err, errno, "cannot remove %s", stored->path);
	ret = ret ?: tree_remove(dir_fd, stored->id, err);
	store_entry_close(stored);
	return ret;
}
