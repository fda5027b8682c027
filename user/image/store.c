// SPDX-License-Identifier: MIT
#include "image/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "base/file.h"
#include "base/path.h"
#include "image/limits.h"
#include "policy/implied/storage.h"
#include "workspace/tree.h"
#include "workspace/waiting.h"

/* Another pull can take much longer than anything else that holds a lock. */
#define LOCK_WAITS 30
#define RESERVED_SHARE 20
#define RESERVED_INODES 10000
#define DISCARDED "discarded"

void image_store_close(struct image_store *store)
{
	if (store->scratch_fd >= 0)
		tree_remove(store->fd, IMAGES_SCRATCH, NULL);
	close_fd(&store->scratch_fd);
	close_fd(&store->fd);
	free(take_ptr(&store->path));
}

static int make_folders(int fd)
{
	static const char *const names[] = { IMAGES_NAMES, IMAGES_IMAGES, IMAGES_LAYERS,
					     IMAGES_SPILL, "blobs",	  IMAGES_BLOBS };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (mkdirat(fd, names[i], 0700) < 0 && errno != EEXIST)
			return -errno;
	return 0;
}

int image_store_open(struct image_store *store, bool make, struct sbx_error *err)
{
	auto_free char *top = NULL;
	int ret = make ? storage_make(&top, err) : storage_find(&top, err);

	if (ret)
		return ret;
	store->path = path_join(top, STORAGE_IMAGES);
	if (!store->path)
		return error_memory(err);
	if (!make || !mkdir(store->path, 0700) || errno == EEXIST)
		store->fd = open(store->path, OPEN_FOLDER);
	ret = store->fd < 0 ? -errno : 0;
	if (!ret && make)
		ret = make_folders(store->fd);
	return ret ? error_system(err, ret, "cannot open %s", store->path) : 0;
}

int image_store_lock(struct image_store *store, struct sbx_error *err)
{
	int ret = -ETIMEDOUT;

	for (int i = 0; ret == -ETIMEDOUT && i < LOCK_WAITS; i++)
		ret = waiting_lock(store->fd, "the images", err);
	if (ret)
		return ret;
	/* Emptied rather than made anew, which a full disk might not allow. */
	if (!mkdirat(store->fd, IMAGES_SCRATCH, 0700) || errno == EEXIST)
		store->scratch_fd = openat(store->fd, IMAGES_SCRATCH, OPEN_FOLDER);
	if (store->scratch_fd < 0)
		return error_system(err, errno, "cannot write to %s", store->path);
	return tree_empty(store->scratch_fd, err);
}

int image_store_open_in(const struct image_store *store, const char *folder, const char *name,
			int flags)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	fd = openat(store->fd, path, flags | O_NOFOLLOW | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static struct json_object *read_record(int dir_fd, const char *path)
{
	auto_buffer struct buffer text = { 0 };

	return file_read(dir_fd, path, IMAGE_RECORD_MAX, &text) ? NULL : image_record_parse(&text);
}

struct json_object *image_store_read_name(const struct image_store *store, const char *key)
{
	auto_close int fd = openat(store->fd, IMAGES_NAMES, OPEN_FOLDER);

	return read_record(fd, key);
}

struct json_object *image_store_read_image(const struct image_store *store, const char *id)
{
	auto_close int fd = image_store_open_in(store, IMAGES_IMAGES, id, O_PATH);

	return read_record(fd, IMAGE_RECORD);
}

int image_store_discard(const struct image_store *store, const char *folder, const char *name,
			struct sbx_error *err)
{
	auto_close int fd = openat(store->fd, folder, OPEN_FOLDER);

	if (fd < 0 || renameat(fd, name, store->scratch_fd, DISCARDED) < 0)
		return errno == ENOENT ? 0 : error_system(err, errno, "cannot remove %s", name);
	/* After a power cut, no part of it may be back under its name. */
	fsync(fd);
	return tree_remove(store->scratch_fd, DISCARDED, err);
}

int image_store_check_room(const struct image_store *store, uint64_t bytes, struct sbx_error *err)
{
	uint64_t reserve, room;
	struct statvfs fs;
	int ret;

	if (fstatvfs(store->fd, &fs) < 0)
		return error_system(err, errno, "cannot examine %s", store->path);
	reserve = MIN(IMAGE_DISK_RESERVE, fs.f_blocks * fs.f_frsize / RESERVED_SHARE);
	room = fs.f_bavail * fs.f_frsize;
	if ((!fs.f_blocks || (room >= reserve && room - reserve >= bytes)) &&
	    fs.f_favail >= MIN(RESERVED_INODES, fs.f_files / RESERVED_SHARE))
		return 0;
	ret = error_set(err, SBX_ERR_LIMIT,
			"it does not fit on the disk of %s, where %" PRIu64 " MiB must stay free",
			store->path, reserve >> 20);
	error_hint(err,
		   "`sbxctl image prune` may make room, and XDG_STATE_HOME names another place");
	return ret;
}
