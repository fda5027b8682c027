// SPDX-License-Identifier: MIT
/*
 * The root is an overlay of three layers: the image, a scaffold with the mount points, and an upper
 * folder. The scaffold covers whatever the image has at those paths, so no symlink of the image can
 * lead a mount elsewhere, and the upper folder holds nothing but the sandbox's own changes.
 */
#include "pool/process/root.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/system.h"
#include "pool/process/mounts.h"
#include "pool/process/overlay.h"
#include "rules/floor.h"

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define MEMORY_SHARE "40%"
#define TRIAL_ATTRIBUTE "user.sbx"
#define STORE_HINT "set XDG_STATE_HOME to a folder on ext4, XFS or Btrfs"

/* Returns the folder, which may have been there already. */
static int make_folder(int dir_fd, const char *name, mode_t mode)
{
	int fd = mkdirat(dir_fd, name, mode) < 0 && errno != EEXIST
			 ? -1
			 : openat(dir_fd, name, OPEN_FOLDER);

	return fd < 0 ? -errno : fd;
}

static int open_locked(const struct step *step, struct sbx_error *err)
{
	auto_close int path_fd = step_open(step, err);
	auto_close int fd = path_fd < 0 ? -1 : openat(path_fd, ".", OPEN_FOLDER);

	if (path_fd < 0)
		return path_fd;
	if (fd < 0 || flock(fd, LOCK_SH) < 0)
		return error_system(err, errno, "cannot lock %s", step->path);
	return take_fd(&fd);
}

/* Whoever removes an image moves it away under the lock, so it is looked up again. */
static int hold_image(const struct step *step, struct sbx_error *err)
{
	auto_close int fd = open_locked(step, err);
	auto_close int again = fd < 0 ? fd : step_open(step, err);

	return again < 0 ? again : take_fd(&fd);
}

static int add_point(int scaffold_fd, const char *path, bool is_file)
{
	char name[PATH_MAX];

	snprintf(name, sizeof(name), "%s", path + 1);
	for (char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (mkdirat(scaffold_fd, name, 0755) < 0 && errno != EEXIST)
			return -errno;
		*slash = '/';
	}
	if (is_file ? mknodat(scaffold_fd, name, S_IFREG, 0) : mkdirat(scaffold_fd, name, 0755))
		return errno == EEXIST ? 0 : -errno;
	return 0;
}

static int make_scaffold(const struct spec *spec, int memory_fd)
{
	auto_close int fd = make_folder(memory_fd, "scaffold", 0755);
	int ret = fd < 0 ? fd : 0;

	for (int fs = 0; !ret && fs < SBX_FS_COUNT; fs++)
		ret = add_point(fd, floor_folders[fs], false);
	for (const struct step *step = NULL; !ret && (step = spec_next_step(spec, step));)
		if (step->kind == STEP_HOST)
			ret = add_point(fd, step->path, step->flags & HOST_FILE);
	return ret ?: take_fd(&fd);
}

/* Returns LAYER_FD's upper folder, locked. */
static int make_upper(int layer_fd)
{
	auto_close int work = layer_fd < 0 ? layer_fd : make_folder(layer_fd, LAYER_WORK, 0700);
	auto_close int upper = work < 0 ? work : make_folder(layer_fd, LAYER_UPPER, 0755);

	if (upper < 0)
		return upper;
	return flock(upper, LOCK_SH) < 0 ? -errno : take_fd(&upper);
}

struct layer {
	int fd;
	int upper_fd;
	bool lasts;
};

static void layer_done(struct layer *layer)
{
	close_fd(&layer->fd);
	close_fd(&layer->upper_fd);
}

/* Without them the kernel mounts the overlay anyway, and then fails to remove a folder. */
static bool has_attributes(int fd)
{
	return fgetxattr(fd, TRIAL_ATTRIBUTE, NULL, 0) >= 0 || errno != ENOTSUP;
}

/* Clients remove the folders in STEP_SPILL whose upper one is not locked, while that is free. */
static int spill_layer(const struct step *step, struct layer *layer, struct sbx_error *err)
{
	auto_close int dir_fd = open_locked(step, err);
	uint64_t number;
	char name[20];

	if (dir_fd < 0)
		return dir_fd;
	if (!has_attributes(dir_fd)) {
		error_system(err, ENOTSUP, "cannot keep the changes to an image in %s", step->path);
		error_hint(err, STORE_HINT);
		return -ENOTSUP;
	}
	if (getrandom(&number, sizeof(number), 0) != sizeof(number))
		return error_system(err, errno, "cannot name the root's layer");
	snprintf(name, sizeof(name), "%016" PRIx64, number);
	layer->fd = make_folder(dir_fd, name, 0700);
	layer->upper_fd = make_upper(layer->fd);
	return 0;
}

/*
 * Beside an overlay workspace, the changes lie in its layer, where snapshots find them. Otherwise
 * they lie in memory. Before Linux 6.6 that lacks the attributes that overlayfs needs.
 */
static int open_layer(const struct spec *spec, int memory_fd, struct layer *layer,
		      struct sbx_error *err)
{
	const struct step *kept = spec_find_step(spec, STEP_LAYER);
	const struct step *spill = spec_find_step(spec, STEP_SPILL);
	auto_close int dir_fd = kept ? step_open(kept, err) : -1;
	int ret = 0;

	if (kept && dir_fd < 0)
		return dir_fd;
	layer->lasts = kept;
	layer->fd = make_folder(kept ? dir_fd : memory_fd, LAYER_ROOT, 0700);
	if (!kept && spill && layer->fd >= 0 && !has_attributes(layer->fd)) {
		close_fd(&layer->fd);
		ret = spill_layer(spill, layer, err);
	} else {
		layer->upper_fd = make_upper(layer->fd);
	}
	if (!ret && layer->upper_fd < 0)
		return error_system(err, layer->upper_fd, "cannot make the root's layer");
	/* The worker tells by this time whether a job has made a name here. */
	if (!ret && !kept && futimens(layer->upper_fd, (struct timespec[]){ { 1 }, { 1 } }) < 0)
		return error_system(err, errno, "cannot prepare the root's layer");
	return ret;
}

/* overlayfs takes only attached layers, and any place will do in this namespace. */
static int attach_memory(int image_fd)
{
	static const char *const options[] = { "mode", "0700", "size", MEMORY_SHARE, NULL };
	auto_close int fd = mounts_make_fs("tmpfs", options, MOUNT_ATTR_NODEV);

	return mounts_attach(fd, image_fd) ?: take_fd(&fd);
}

static int mount_layers(const struct step *image, int scaffold_fd, int files_fd,
			const struct layer *layer, struct sbx_error *err)
{
	const struct overlay_layers layers = { { scaffold_fd, files_fd },
					       2,
					       layer->fd,
					       .is_root = true,
					       .is_volatile = !layer->lasts };
	int fd = overlay_create(&layers);

	if (fd >= 0)
		return fd;
	error_system(err, fd, "cannot mount an overlay on the image in %s", image->path);
	if (fd == -EINVAL)
		error_hint(err, STORE_HINT);
	return fd;
}

int root_make(const struct spec *spec, int fds[ROOT_FDS], struct sbx_error *err)
{
	const struct step *image = spec_find_step(spec, STEP_IMAGE);
	auto_cleanup(layer_done) struct layer layer = { -1, -1 };
	auto_close int image_fd = -1, files_fd = -1, memory_fd = -1, scaffold_fd = -1;
	int ret;

	if (!image)
		return error_set(err, SBX_ERR_PROTOCOL, "the spec names no image");
	image_fd = hold_image(image, err);
	if (image_fd < 0)
		return image_fd;
	files_fd = open_exact(image_fd, IMAGE_FILES);
	memory_fd = files_fd < 0 ? files_fd : attach_memory(image_fd);
	scaffold_fd = memory_fd < 0 ? memory_fd : make_scaffold(spec, memory_fd);
	if (scaffold_fd < 0)
		return error_system(err, scaffold_fd, "cannot prepare a root from %s", image->path);
	ret = open_layer(spec, memory_fd, &layer, err);
	ret = ret ?: mount_layers(image, scaffold_fd, files_fd, &layer, err);
	if (ret < 0)
		return ret;
	fds[ROOT_FD_MOUNT] = ret;
	fds[ROOT_FD_IMAGE] = take_fd(&image_fd);
	fds[ROOT_FD_UPPER] = take_fd(&layer.upper_fd);
	return 0;
}

static int bind_from_host(const struct step *step, int root_fd, struct sbx_error *err)
{
	auto_close int source = step_open(step, err);
	auto_close int tree = source < 0 ? -1 : mounts_clone_tree(source, "", 0);
	auto_close int target = open_exact(root_fd, step->path + 1);
	int ret = source < 0 ? 0 : mounts_attach(tree, target);

	if (source < 0)
		return source;
	return ret ? error_system(err, ret, "cannot show %s in the image", step->path) : 0;
}

int root_enter(const struct spec *spec, int root_fd, struct sbx_error *err)
{
	auto_close int top = open_exact(AT_FDCWD, "/");
	auto_close int old = mounts_clone_tree(AT_FDCWD, "/", 0);
	/* A mount on "/" is not in the way of a lookup from there, which still finds the host. */
	int ret = old < 0 ? old : mounts_attach(root_fd, top);

	if (ret)
		return error_system(err, ret, "cannot mount the image");
	for (const struct step *step = NULL; !ret && (step = spec_next_step(spec, step));)
		if (step->kind == STEP_HOST)
			ret = bind_from_host(step, root_fd, err);
	if (ret)
		return ret;
	if (fchdir(root_fd) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
	    umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
		return error_system(err, errno, "cannot make the image the root");
	return take_fd(&old);
}
