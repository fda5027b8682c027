// SPDX-License-Identifier: MIT
#include "enforcer/bpf/pins.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/system.h"

#define BPF_FS "/sys/fs/bpf"
#define PINS BPF_FS "/sbx"
#define HOME_LINK "cgroup"
#define TEXT_OF(number) #number
#define MAP_PREFIX(layout) "map-v" TEXT_OF(layout) "-"
#define OWN_MAPS MAP_PREFIX(SBX_BPF_LAYOUT)

static const char *const lasting_maps[] = { "tables", "bindings", "events", "losses", "declared" };

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static const char *locate(char path[PATH_MAX], const char *agent, const char *prefix,
			  const char *name)
{
	snprintf(path, PATH_MAX, PINS "/%s/%s%s", agent, prefix, name);
	return path;
}

static bool bpf_fs_is_mounted(void)
{
	struct statfs fs;

	return !statfs(BPF_FS, &fs) && (uint32_t)fs.f_type == BPF_FS_MAGIC;
}

static DIR *list_pins(const char *agent)
{
	char path[PATH_MAX];

	return bpf_fs_is_mounted() ? file_list(AT_FDCWD, locate(path, agent, "", "")) : NULL;
}

static bool has_other_layout(const char *agent)
{
	auto_closedir DIR *dir = list_pins(agent);
	const struct dirent *entry;

	while (dir && (entry = file_list_next(dir)))
		if (starts_with(entry->d_name, "map-") && !starts_with(entry->d_name, OWN_MAPS))
			return true;
	return false;
}

int pins_reuse_maps(struct bpf_object *object, const struct enforcer_home *home,
		    struct sbx_error *err)
{
	char path[PATH_MAX];
	int ret = 0;

	if (home->populated && has_other_layout(home->name)) {
		ret = error_set(err, SBX_ERR_UNAVAILABLE,
				"sandboxes still run on maps of a layout that this version lacks");
		error_hint(err,
			   "start the version that made them, or end them with `sbxd --teardown`");
		return ret;
	}
	for (size_t i = 0; !ret && i < ARRAY_SIZE(lasting_maps); i++) {
		auto_close int fd =
			bpf_obj_get(locate(path, home->name, OWN_MAPS, lasting_maps[i]));

		if (fd >= 0)
			ret = bpf_map__reuse_fd(
				bpf_object__find_map_by_name(object, lasting_maps[i]), fd);
		else if (fd != -ENOENT && bpf_fs_is_mounted())
			ret = fd;
	}
	return ret ? error_system(err, ret, "cannot use the map %s", path) : 0;
}

static int pin_all(const struct bpf_object_skeleton *skeleton, const struct enforcer_home *home,
		   const char *set)
{
	char path[PATH_MAX];
	int ret = file_make_dirs(locate(path, home->name, "", ""), 0700);

	if (!ret && symlink(home->path, locate(path, home->name, "", HOME_LINK)) && errno != EEXIST)
		ret = -errno;
	for (size_t i = 0; !ret && i < ARRAY_SIZE(lasting_maps); i++) {
		ret = bpf_obj_pin(bpf_object__find_map_fd_by_name(*skeleton->obj, lasting_maps[i]),
				  locate(path, home->name, OWN_MAPS, lasting_maps[i]));
		ret = ret == -EEXIST ? 0 : ret;
	}
	for (int i = 0; !ret && i < skeleton->prog_cnt; i++) {
		const struct bpf_link *link = *skeleton->progs[i].link;

		if (link)
			ret = bpf_obj_pin(bpf_link__fd(link),
					  locate(path, home->name, set, skeleton->progs[i].name));
	}
	return ret;
}

/* Keeps only the programs of SET and this layout's maps, or for NULL only the cgroup symlink. */
static void unpin_others(const char *agent, const char *set)
{
	auto_closedir DIR *dir = list_pins(agent);
	const struct dirent *entry;

	while (dir && (entry = file_list_next(dir)))
		if (strcmp(entry->d_name, HOME_LINK) != 0 &&
		    !(set &&
		      (starts_with(entry->d_name, set) || starts_with(entry->d_name, OWN_MAPS))))
			unlinkat(dirfd(dir), entry->d_name, 0);
}

/* Stops a sweep that found a cgroup gone from removing the pins of a new agent of that name. */
static int lock_pins(void)
{
	auto_close int fd = open(PINS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 || flock(fd, LOCK_EX) < 0 ? -errno : take_fd(&fd);
}

int pins_replace(const struct bpf_object_skeleton *skeleton, const struct enforcer_home *home,
		 struct sbx_error *err)
{
	auto_close int lock = -1;
	char set[32];
	int ret = 0;

	snprintf(set, sizeof(set), "link-%" PRIx64 "-", clock_now_us());
	if (!bpf_fs_is_mounted() && mount("bpf", BPF_FS, "bpf", MS_NOSUID | MS_NODEV, "mode=0700"))
		ret = -errno;
	ret = ret ?: file_make_dirs(PINS, 0700);
	lock = ret ?: lock_pins();
	ret = lock < 0 ? lock : pin_all(skeleton, home, set);
	if (ret)
		return error_system(err, ret, "cannot pin the BPF programs in " PINS);
	unpin_others(home->name, set);
	return 0;
}

/* The agent's tree of cgroups is gone, not merely out of this mount namespace's sight. */
static bool home_is_gone(const char *agent)
{
	char link[PATH_MAX], home[PATH_MAX] = "";
	struct statfs fs;
	char *slash;

	if (readlink(locate(link, agent, "", HOME_LINK), home, sizeof(home) - 1) < 0 ||
	    !access(home, F_OK) || errno != ENOENT)
		return false;
	while ((slash = strrchr(home, '/'))) {
		*slash = '\0';
		if (!statfs(home, &fs))
			return fs.f_type == CGROUP2_SUPER_MAGIC;
	}
	return false;
}

/* The symlink goes last, so that the next agent can finish this after a crash. */
void pins_sweep(void)
{
	auto_close int lock = lock_pins();
	auto_closedir DIR *dir = lock < 0 ? NULL : file_list(lock, ".");
	const struct dirent *entry;
	char path[PATH_MAX];

	while (dir && (entry = file_list_next(dir))) {
		if (home_is_gone(entry->d_name)) {
			unpin_others(entry->d_name, NULL);
			unlink(locate(path, entry->d_name, "", HOME_LINK));
		}
		unlinkat(lock, entry->d_name, AT_REMOVEDIR);
	}
}
