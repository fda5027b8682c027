// SPDX-License-Identifier: MIT
#include "pool/process/mounts.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/mountinfo.h"
#include "base/system.h"
#include "pool/process/root.h"

#define SEALED (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID)
#define EMPTY_FOLDERS_MAX 256
/* Masks are clones of these two, which are unlinked before any command runs. */
#define MASK_FILE ".sbx-mask-file"
#define MASK_FOLDER ".sbx-mask-folder"
#define COVER_FILE ".sbx-cover"

/* Nothing here is freed: the process goes on to exec or to exit. */
struct build {
	struct mounts_stock *stock;
	const struct mounts_setting *setting;
	const struct spec *spec;
	struct mounts_trees *trees;
	dev_t *devices;
	int *sources; /* by step: the host's tree, cloned before anything covered it */
	int mask_home;
	struct {
		int fd;
		dev_t device;
	} empty[EMPTY_FOLDERS_MAX];
	size_t empty_count;
};

static int set_attributes(int fd, uint64_t set, bool recursive)
{
	struct mount_attr attributes = { .attr_set = set };
	unsigned int flags = AT_EMPTY_PATH | (recursive ? AT_RECURSIVE : 0);

	return set && mount_setattr(fd, "", flags, &attributes, sizeof(attributes)) < 0 ? -errno
											: 0;
}

int mounts_clone_tree(int dir_fd, const char *path, uint64_t attributes)
{
	auto_close int fd = open_tree(dir_fd, path,
				      OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE |
					      AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);

	if (fd < 0)
		return -errno;
	return set_attributes(fd, attributes, true) ?: take_fd(&fd);
}

int mounts_attach(int tree, int target)
{
	if (tree < 0 || target < 0)
		return tree < 0 ? tree : target;
	return move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH)
		       ? -errno
		       : 0;
}

int mounts_make_fs(const char *type, const char *const *options, unsigned int attributes)
{
	auto_close int context = fsopen(type, FSOPEN_CLOEXEC);
	int fd;

	if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", "sbx", 0) < 0)
		return -errno;
	for (; *options; options += 2)
		if (fsconfig(context, FSCONFIG_SET_STRING, options[0], options[1], 0) < 0)
			return -errno;
	if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;
	fd = fsmount(context, FSMOUNT_CLOEXEC, attributes | MOUNT_ATTR_NOSUID);
	return fd < 0 ? -errno : fd;
}

static mode_t type_of(int fd)
{
	struct stat st;

	return fstat(fd, &st) < 0 ? 0 : st.st_mode & S_IFMT;
}

static bool is_folder(int fd)
{
	return type_of(fd) == S_IFDIR;
}

static dev_t device_of(int fd)
{
	struct stat st;

	return fstat(fd, &st) < 0 ? 0 : st.st_dev;
}

static uint64_t show_attributes(const struct build *build, const struct step *step)
{
	uint64_t attributes = build->setting->sealed ? SEALED : 0;

	if (step->flags & SHOW_WRITABLE)
		attributes &= ~MOUNT_ATTR_RDONLY;
	if (step->flags & SHOW_DEVICES)
		attributes &= ~MOUNT_ATTR_NODEV;
	return attributes | (step->flags & SHOW_NOEXEC ? MOUNT_ATTR_NOEXEC : 0);
}

static bool has_landlock_alone(const struct build *build)
{
	return build->setting->sealed && !(build->spec->header->flags & SPEC_SUPERVISED);
}

static bool is_root_step(const struct step *step)
{
	return step->kind == STEP_SHOW && !step->path[1];
}

/* First, so that the steps below the workspace show and cover the view, not the folder itself. */
static int place_overlay(struct build *build, struct sbx_error *err)
{
	const struct step *step = spec_find_step(build->spec, STEP_OVERLAY);
	auto_close int target = step ? step_open(step, err) : -1;
	int ret;

	if (target < 0)
		return step ? target : 0;
	ret = mounts_attach(build->trees->overlay_fd, target);
	return ret ? error_system(err, ret, "cannot mount an overlay on %s", step->path) : 0;
}

/* All later stages then work on the image as they would on the host. */
static int place_image(struct build *build, struct sbx_error *err)
{
	if (!(build->spec->header->flags & SPEC_IMAGE))
		return 0;
	build->trees->host_fd = root_enter(build->spec, build->trees->root_fd, err);
	return build->trees->host_fd < 0 ? build->trees->host_fd : 0;
}

static int clone_sources(struct build *build, struct sbx_error *err)
{
	const struct spec *spec = build->spec;
	size_t index = 0;

	build->sources = calloc(spec->header->steps_size / sizeof(struct step) + 1, sizeof(int));
	if (!build->sources)
		return error_memory(err);
	for (const struct step *step = NULL; (step = spec_next_step(spec, step)); index++) {
		auto_close int fd = -1;

		if (step->kind == STEP_COVER && step->flags & COVER_FOLDER) {
			fd = open_exact(AT_FDCWD, step_text(step));
			build->sources[index] =
				fd < 0 ? fd : mounts_clone_tree(fd, "", MOUNT_ATTR_NODEV);
		}
		if (step->kind != STEP_SHOW || is_root_step(step))
			continue;
		fd = step_open(step, err);
		if (fd < 0)
			return fd;
		if (step->flags & SHOW_DEVICES && type_of(fd) != S_IFCHR)
			return error_set(err, SBX_ERR_INVALID, "%s is no character device",
					 step->path);
		build->sources[index] = mounts_clone_tree(fd, "", show_attributes(build, step));
		if (build->sources[index] < 0)
			return error_system(err, build->sources[index], "cannot bind %s",
					    step->path);
	}
	return 0;
}

static int seal_host(struct build *build, struct sbx_error *err)
{
	const struct step *first = spec_next_step(build->spec, NULL);
	auto_close int root = open_exact(AT_FDCWD, "/");
	int ret;

	if (!build->setting->sealed)
		return 0;
	ret = set_attributes(
		root, first && is_root_step(first) ? show_attributes(build, first) : SEALED, true);
	return ret ? error_system(err, ret, "cannot make the host's files read-only") : 0;
}

static int make_private_fs(const struct mounts_setting *setting, enum sbx_private_fs fs)
{
	/* Together, half of the memory. */
	static const char *const sizes[SBX_FS_COUNT] = {
		[SBX_FS_TMP] = "30%", [SBX_FS_VAR_TMP] = "5%", [SBX_FS_SHM] = "15%"
	};
	const char *const temporary[] = { "uid",  "0",	  "gid",     "0", "mode",
					  "1777", "size", sizes[fs], NULL };
	static const char *const terminals[] = { "ptmxmode", "0666", "mode", "0600",
						 "max",	     "256",  NULL };
	static const char *const none[] = { NULL };
	const unsigned int inert = MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC;

	switch (fs) {
	case SBX_FS_PROC:
		return mounts_make_fs("proc", none, inert);
	case SBX_FS_PTS:
		return mounts_make_fs("devpts", terminals, MOUNT_ATTR_NOEXEC);
	case SBX_FS_MQUEUE:
		return mounts_make_fs("mqueue", none, inert);
	default:
		return mounts_make_fs("tmpfs", temporary + (setting->root_owned ? 0 : 4),
				      MOUNT_ATTR_NODEV);
	}
}

/* Whether FD lies on a file system that was made here, where a mount point does no harm. */
static bool is_own(const struct build *build, int fd)
{
	dev_t device = device_of(fd);

	for (int fs = SBX_FS_TMP; fs <= SBX_FS_SHM; fs++)
		if (device && device == build->devices[fs])
			return true;
	for (size_t i = 0; i < build->empty_count; i++)
		if (device == build->empty[i].device)
			return true;
	return false;
}

/* Opens a mount point. Creates a missing one only on a file system of the sandbox's own. */
static int open_target(const struct build *build, const char *path, bool folder)
{
	const char *name = strrchr(path, '/') + 1;
	int fd = open_exact(AT_FDCWD, path);
	auto_free char *parent_path = NULL;
	auto_close int parent = -1;

	if (fd != -ENOENT || name == path + 1)
		return fd;
	parent_path = strndup(path, name - 1 - path);
	parent = parent_path ? open_target(build, parent_path, true) : -ENOMEM;
	if (parent < 0 || !is_own(build, parent))
		return parent < 0 ? parent : -ENOENT;
	if (folder ? mkdirat(parent, name, 0755) : mknodat(parent, name, S_IFREG, 0))
		return -errno;
	return open_exact(parent, name);
}

/* What the client's identity cannot reach here needs no protection. */
static int unless_unreachable(int ret)
{
	return ret == -ENOENT || ret == -EACCES || ret == -ENOTDIR || ret == -ELOOP ? 0 : ret;
}

static int mount_private(struct build *build, enum sbx_private_fs fs, struct sbx_error *err)
{
	auto_close int target = -1;
	auto_close int tree = -1;
	int ret;

	if (build->devices[fs])
		return 0;
	target = open_target(build, floor_folders[fs], true);
	/* After any other failure the host's folder would show, with the floor's rights. */
	if (fs != SBX_FS_PROC && fs != SBX_FS_TMP &&
	    (target < 0 ? !unless_unreachable(target) : !is_folder(target)))
		return 0;
	tree = build->stock->private[fs] < 0 ? make_private_fs(build->setting, fs)
					     : take_fd(&build->stock->private[fs]);
	/* Landlock cannot tell /proc/PID from /proc/sys. */
	ret = fs == SBX_FS_PROC && tree >= 0 && has_landlock_alone(build)
		      ? set_attributes(tree, MOUNT_ATTR_RDONLY, false)
		      : 0;
	ret = ret ?: mounts_attach(tree, target);
	if (ret)
		return error_system(err, ret, "cannot mount a private %s", floor_folders[fs]);
	build->devices[fs] = device_of(tree);
	if (fs == SBX_FS_TMP)
		build->mask_home = take_fd(&tree);
	return 0;
}

static int make_masks(struct build *build, struct sbx_error *err)
{
	int ret = mount_private(build, SBX_FS_TMP, err);

	if (!ret && (mknodat(build->mask_home, MASK_FILE, S_IFREG, 0) < 0 ||
		     mkdirat(build->mask_home, MASK_FOLDER, 0) < 0))
		return error_system(err, errno, "cannot make the masks");
	return ret;
}

/* A private folder comes after the steps above it, which would cover it, and before those in it. */
static int mount_remaining_private(struct build *build, struct sbx_error *err)
{
	int ret = 0;

	for (int fs = 0; !ret && fs < SBX_FS_COUNT; fs++)
		ret = mount_private(build, fs, err);
	return ret;
}

static int show(const struct build *build, int tree, const char *path)
{
	auto_close int target = open_target(build, path, is_folder(tree));

	return mounts_attach(tree, target);
}

static int hide(const struct build *build, const char *path)
{
	auto_close int target = open_exact(AT_FDCWD, path);
	auto_close int mask = -1;

	if (target < 0)
		return target;
	mask = mounts_clone_tree(build->mask_home, is_folder(target) ? MASK_FOLDER : MASK_FILE,
				 SEALED);
	return mounts_attach(mask, target);
}

/* The file lies on the private /tmp, so every enforcer's floor lets it be read. */
static int cover(const struct build *build, const struct step *step)
{
	auto_close int fd =
		openat(build->mask_home, COVER_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	int ret = fd < 0 ? -errno : file_write_fd(fd, step_text(step), strlen(step_text(step)));
	auto_close int tree = ret ?: mounts_clone_tree(build->mask_home, COVER_FILE, SEALED);

	ret = show(build, tree, step->path);
	return ret ?: unlinkat(build->mask_home, COVER_FILE, 0) ? -errno : 0;
}

static int empty(struct build *build, const struct step *step)
{
	static const char *const options[] = { "mode", "0755", NULL };
	auto_close int target = open_target(build, step->path, true);
	int tree;

	if (build->empty_count == EMPTY_FOLDERS_MAX)
		return -E2BIG;
	tree = mounts_make_fs("tmpfs", options, MOUNT_ATTR_NODEV);
	build->empty[build->empty_count].fd = tree;
	build->empty[build->empty_count++].device = device_of(tree);
	return mounts_attach(tree, target);
}

static int run_steps(struct build *build, struct sbx_error *err)
{
	const struct spec *spec = build->spec;
	size_t index = 0;

	for (const struct step *step = NULL; (step = spec_next_step(spec, step)); index++) {
		int fs = floor_folder_of(step->path);
		int ret = fs < 0 ? 0 : mount_private(build, fs, err);

		if (ret)
			return ret;
		if (step->kind == STEP_COVER && !(step->flags & COVER_FOLDER)) {
			ret = cover(build, step);
		} else if (step->kind == STEP_COVER ||
			   (step->kind == STEP_SHOW && !is_root_step(step))) {
			ret = show(build, build->sources[index], step->path);
			close_fd(&build->sources[index]);
		} else if (step->kind == STEP_HIDE) {
			ret = hide(build, step->path);
		} else if (step->kind == STEP_EMPTY) {
			ret = empty(build, step);
		}
		if (ret)
			return error_system(err, ret, "cannot mount at %s", step->path);
	}
	return 0;
}

static int show_devices(struct build *build, struct sbx_error *err)
{
	for (size_t i = 0; build->setting->sealed && i < FLOOR_DEVICE_COUNT; i++) {
		/* A bound /dev/ptmx would not find the pts folder beside it. */
		bool ptmx = !strcmp(floor_devices[i], "/dev/ptmx");
		auto_close int tree = ptmx ? mounts_clone_tree(AT_FDCWD, "/dev/pts/ptmx", 0)
					   : build->stock->devices[i];
		int ret = show(build, tree, floor_devices[i]);

		if (ret && ret != -ENOENT)
			return error_system(err, ret, "cannot bind %s", floor_devices[i]);
	}
	return 0;
}

/* Binds PATH onto itself, read-only, which also keeps it from being removed or renamed. */
static int hold(const char *path)
{
	auto_close int target = open_exact(AT_FDCWD, path);
	auto_close int tree =
		target < 0 ? target : mounts_clone_tree(target, "", MOUNT_ATTR_RDONLY);

	return mounts_attach(tree, target);
}

/*
 * Makes each folder above PATH a mount point, which cannot be renamed even once it is covered.
 * Skips those that cannot be renamed anyway.
 */
static int pin_ancestors(const char *path)
{
	char folder[PATH_MAX];
	int ret = 0;

	for (const char *slash = path ? strchr(path + 1, '/') : NULL; !ret && slash;
	     slash = strchr(slash + 1, '/')) {
		auto_close int target = -1;
		auto_close int tree = -1;
		struct statx st;

		snprintf(folder, sizeof(folder), "%.*s", (int)(slash - path), path);
		target = open_exact(AT_FDCWD, folder);
		if (target < 0 || statx(target, "", AT_EMPTY_PATH, 0, &st) < 0)
			return unless_unreachable(target < 0 ? target : -errno);
		if (st.stx_attributes & STATX_ATTR_MOUNT_ROOT ||
		    faccessat(target, "..", W_OK, AT_EACCESS))
			continue;
		tree = mounts_clone_tree(target, "", 0);
		ret = mounts_attach(tree, target);
	}
	return ret;
}

/* Otherwise a command could move the agent's files away, and put its own in their place. */
static int pin_agent(struct build *build, struct sbx_error *err)
{
	int ret = pin_ancestors(build->setting->agent_state)
			  ?: pin_ancestors(build->setting->agent_socket);

	return ret ? error_system(err, ret, "cannot protect the agent's folders") : 0;
}

static int protect_agent(struct build *build, struct sbx_error *err)
{
	const struct mounts_setting *setting = build->setting;
	int ret = has_landlock_alone(build) ? 0 : hold("/proc/1");

	if (!ret && setting->agent_socket)
		ret = unless_unreachable(hold(setting->agent_socket));
	if (!ret && setting->agent_state)
		ret = unless_unreachable(hide(build, setting->agent_state));
	return ret ? error_system(err, ret, "cannot protect the agent's files") : 0;
}

/*
 * Makes a kernel file system read-only, so that it stays so inside a tree that a step makes
 * writable. STOCK is set in the first pass, before the switch to the caller's identity. Root may be
 * refused where the caller is not, so any failure then asks for a second pass.
 */
static int seal_kernel_fs(const struct mount_line *line, void *stock)
{
	auto_close int fd = -1;
	struct statx found;

	if (line->readonly || !floor_is_kernel_fs(line->type) || !strcmp(line->point, "/proc"))
		return 0;
	fd = open_exact(AT_FDCWD, line->point);
	if (fd < 0)
		return stock ? fd : unless_unreachable(fd);
	if (statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &found) < 0)
		return -errno;
	return found.stx_mnt_id == line->id ? set_attributes(fd, MOUNT_ATTR_RDONLY, false) : 0;
}

/* /proc is sealed after the other kernel file systems, since making an overlay writes to it. */
static int seal_proc(struct build *build, struct sbx_error *err)
{
	auto_close int fd = build->setting->sealed ? open_exact(AT_FDCWD, "/proc") : -ENOENT;
	int ret = fd < 0 ? unless_unreachable(fd) : set_attributes(fd, MOUNT_ATTR_RDONLY, false);

	return ret ? error_system(err, ret, "cannot seal the host's /proc") : 0;
}

static int finish(struct build *build, struct sbx_error *err)
{
	const struct spec *spec = build->spec;
	size_t index = 0;
	int ret = 0;

	for (const struct step *step = NULL; !ret && (step = spec_next_step(spec, step));) {
		char path[32];

		if (step->kind != STEP_EMPTY)
			continue;
		snprintf(path, sizeof(path), "/proc/self/fd/%d", build->empty[index].fd);
		if (!(step->flags & EMPTY_LISTABLE) && chmod(path, 0111) < 0)
			ret = -errno;
		ret = ret ?: set_attributes(build->empty[index++].fd, MOUNT_ATTR_RDONLY, false);
	}
	if (!ret && (unlinkat(build->mask_home, MASK_FILE, 0) < 0 ||
		     unlinkat(build->mask_home, MASK_FOLDER, AT_REMOVEDIR) < 0))
		ret = -errno;
	if (!ret && build->stock->unsealed)
		ret = mountinfo_visit(seal_kernel_fs, NULL);
	return ret ? error_system(err, ret, "cannot seal the sandbox's mounts") : 0;
}

int mounts_prepare(const struct mounts_setting *setting, struct mounts_stock *stock,
		   struct sbx_error *err)
{
	/* From here on, the host's mounts still arrive, but none made here reaches the host. */
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
		return error_system(err, errno, "cannot separate the sandbox's mounts");
	*stock = (struct mounts_stock){ *setting, true };
	/* ptmx belongs to whoever mounts devpts, so devpts waits for the caller's identity. */
	for (int fs = 0; fs < SBX_FS_COUNT; fs++)
		stock->private[fs] = fs == SBX_FS_PTS ? -ENOENT : make_private_fs(setting, fs);
	for (size_t i = 0; setting->sealed && i < FLOOR_DEVICE_COUNT; i++)
		stock->devices[i] =
			mounts_clone_tree(AT_FDCWD, floor_devices[i], MOUNT_ATTR_RDONLY);
	stock->unsealed = setting->sealed && mountinfo_visit(seal_kernel_fs, stock);
	return 0;
}

int mounts_build(struct mounts_stock *stock, const struct spec *spec, struct mounts_trees *trees,
		 dev_t devices[SBX_FS_COUNT], struct sbx_error *err)
{
	static int (*const stages[])(struct build *, struct sbx_error *) = {
		seal_proc,    place_overlay, place_image,
		pin_agent,    clone_sources, seal_host,
		make_masks,   run_steps,     mount_remaining_private,
		show_devices, protect_agent, finish,
	};
	struct build build = { stock, &stock->setting, spec, trees, devices };
	int ret = 0;

	if (getpid() != 1 || !stock->separate)
		return error_set(err, SBX_ERR_INTERNAL, "refusing to mount outside a new sandbox");
	for (size_t i = 0; !ret && i < ARRAY_SIZE(stages); i++)
		ret = stages[i](&build, err);
	return ret;
}
