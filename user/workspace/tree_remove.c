// SPDX-License-Identifier: MIT
/*
 * A sandbox can nest folders deeper than there are descriptors, so only the folder in hand is
 * open. The way back is "..", which is checked to be the folder that it was on the way down.
 */
#include "workspace/tree.h"

#include <fcntl.h>
#include <string.h>

#include "workspace/tree_entry.h"

struct level {
	struct level *up;
	struct stat st;
	struct buffer names;
	size_t at;
};

struct removal {
	int fd;
	struct level *level;
	bool keep_mounts;
};

static void drop_level(struct removal *removal)
{
	struct level *level = removal->level;

	removal->level = level->up;
	buffer_done(&level->names);
	free(level);
}

static void removal_done(struct removal *removal)
{
	while (removal->level)
		drop_level(removal);
	close_fd(&removal->fd);
}

/* Takes FD. */
static int add_level(struct removal *removal, int fd)
{
	struct level *level = fd < 0 ? NULL : calloc(1, sizeof(*level));

	close_fd(&removal->fd);
	removal->fd = fd;
	if (!level)
		return -errno;
	level->up = removal->level;
	removal->level = level;
	return fstat(fd, &level->st) < 0 ? -errno : 0;
}

static int descend(struct removal *removal, const char *name)
{
	auto_folder struct folder folder = { .fd = -1 };
	int ret = folder_enter(&folder, removal->fd, name) ?: folder_widen(&folder, S_IRWXU);

	if (ret)
		return ret;
	folder.widened = false;
	return add_level(removal, take_fd(&folder.fd))
		       ?: folder_names(removal->fd, &removal->level->names);
}

static const char *current_name(const struct removal *removal)
{
	return removal->level->names.data + removal->level->at;
}

static int advance(struct removal *removal)
{
	removal->level->at += strlen(current_name(removal)) + 1;
	return 0;
}

static int ascend(struct removal *removal)
{
	int fd = openat(removal->fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat st;

	close_fd(&removal->fd);
	removal->fd = fd;
	drop_level(removal);
	if (fd < 0 || fstat(fd, &st) < 0)
		return -errno;
	if (st.st_dev != removal->level->st.st_dev || st.st_ino != removal->level->st.st_ino)
		return -ESTALE;
	if (unlinkat(fd, current_name(removal), AT_REMOVEDIR) < 0 && errno != ENOENT &&
	    !(errno == ENOTEMPTY && removal->keep_mounts))
		return -errno;
	return advance(removal);
}

static int remove_current(struct removal *removal)
{
	int ret = unlinkat(removal->fd, current_name(removal), 0) < 0 ? -errno : 0;
	struct statx st;

	if (!ret || ret == -ENOENT)
		return advance(removal);
	if (entry_look(removal->fd, current_name(removal), &st))
		return ret;
	if (entry_is_mount(&st))
		return removal->keep_mounts ? advance(removal) : -EBUSY;
	return S_ISDIR(st.stx_mode) ? descend(removal, current_name(removal)) : ret;
}

static int remove_names(struct removal *removal)
{
	int ret = 0;

	while (!ret && removal->level) {
		if (removal->level->at < removal->level->names.size)
			ret = remove_current(removal);
		else if (removal->level->up)
			ret = ascend(removal);
		else
			break;
	}
	return ret;
}

int tree_remove(int dir_fd, const char *name, struct sbx_error *err)
{
	auto_cleanup(removal_done) struct removal removal = { .fd = -1 };
	int ret = -EINVAL;

	if (*name && !strchr(name, '/') && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
		ret = add_level(&removal, fcntl(dir_fd, F_DUPFD_CLOEXEC, 0));
	if (!ret && removal.level) {
		buffer_add_string(&removal.level->names, name);
		ret = removal.level->names.failed ? -ENOMEM : remove_names(&removal);
	}
	return ret ? error_system(err, ret, "cannot remove %s", name) : 0;
}

int tree_empty(int fd, struct sbx_error *err)
{
	auto_cleanup(removal_done) struct removal removal = { fcntl(fd, F_DUPFD_CLOEXEC, 0), NULL,
							      true };
	int ret = removal.fd < 0 ? -errno : descend(&removal, "");

	ret = ret ?: remove_names(&removal);
	return ret ? error_system(err, ret, "cannot empty the folder") : 0;
}
