// SPDX-License-Identifier: MIT
#include "image/assemble.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include <sbx_net.h>

#include "base/file.h"
#include "workspace/tree.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
/* The kernel gives up on a ".." if anything on the machine was renamed meanwhile. */
#define LOOKUP_ATTEMPTS 1000

/* An entry's folder, and its name in that. */
struct spot {
	char folder[PATH_MAX];
	const char *name;
};

static void find_spot(const char *path, struct spot *spot)
{
	const char *slash = strrchr(path, '/');

	spot->name = slash ? slash + 1 : path;
	snprintf(spot->folder, sizeof(spot->folder), "%.*s", slash ? (int)(slash - path) : 0, path);
}

static int open_folder(const struct assembly *assembly, const char *path, uint64_t resolve)
{
	const struct open_how how = {
		.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV | resolve,
	};
	long fd = -1;

	errno = EAGAIN;
	for (int i = 0; fd < 0 && errno == EAGAIN && i < LOOKUP_ATTEMPTS; i++)
		fd = syscall(SYS_openat2, assembly->root_fd, *path ? path : ".", &how, sizeof(how));
	return fd < 0 ? -errno : (int)fd;
}

static int count_entry(struct assembly *assembly, uint64_t size, struct sbx_error *err)
{
	return layer_count(&assembly->usage, size, err)
		       ?: image_store_check_room(assembly->store, 0, err);
}

/* A layer need not list the folders above its entries. */
static int make_folders(struct assembly *assembly, const char *path, struct sbx_error *err)
{
	int ret = open_folder(assembly, path, 0);
	auto_free struct spot *spot = NULL;
	auto_close int parent_fd = -1;

	if (ret != -ENOENT || !*path)
		return ret < 0 ? error_system(err, ret, "cannot enter /%.200s", path) : ret;
	spot = malloc(sizeof(*spot));
	if (!spot)
		return error_memory(err);
	find_spot(path, spot);
	parent_fd = make_folders(assembly, spot->folder, err);
	ret = parent_fd < 0 ? parent_fd : count_entry(assembly, 0, err);
	if (ret)
		return ret;
	if (mkdirat(parent_fd, spot->name, 0700) < 0 ||
	    fchmodat(parent_fd, spot->name, 0755, 0) < 0)
		return errno == EEXIST
			       ? error_set(err, SBX_ERR_INVALID,
					   "/%.200s is a symlink to no folder of the image", path)
			       : error_system(err, errno, "cannot make /%.200s", path);
	ret = openat(parent_fd, spot->name, OPEN_FOLDER);
	return ret < 0 ? error_system(err, errno, "cannot enter /%.200s", path) : ret;
}

static bool is_whiteout(const char *name)
{
	return !strncmp(name, WHITEOUT, strlen(WHITEOUT));
}

/* A whiteout hides what lower layers have at that very path, so it follows no symlink. */
static int apply_whiteout(const struct assembly *assembly, const struct spot *spot,
			  struct sbx_error *err)
{
	auto_close int fd = open_folder(assembly, spot->folder, RESOLVE_NO_SYMLINKS);
	const char *name = spot->name + strlen(WHITEOUT);

	if (!*name || !strcmp(name, ".") || !strcmp(name, ".."))
		return error_set(err, SBX_ERR_INVALID, "the whiteout \"%s\" names no file",
				 spot->name);
	if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP)
		return 0;
	if (fd < 0)
		return error_system(err, fd, "cannot enter /%.200s", spot->folder);
	return strcmp(spot->name, OPAQUE) ? tree_remove(fd, name, err) : tree_empty(fd, err);
}

static bool is_folder(int dir_fd, const char *name)
{
	struct stat st;

	return !fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) && S_ISDIR(st.st_mode);
}

static int link_within(const struct assembly *assembly, const char *target, int dir_fd,
		       const char *name)
{
	auto_close int from_fd = -1;
	struct spot from;

	find_spot(target, &from);
	from_fd = open_folder(assembly, from.folder, 0);
	if (from_fd < 0)
		return from_fd;
	return linkat(from_fd, from.name, dir_fd, name, 0) < 0 ? -errno : 0;
}

struct pass {
	struct assembly *assembly;
	int layer_fd;
	uint64_t number;
	struct layer_entry entry;
	struct spot spot;
};

/* Returns -EEXIST if something is in the way. No call here follows a symlink at the name. */
static int make_entry(const struct pass *pass, int dir_fd)
{
	const mode_t mode = pass->entry.header.mode & (ACCESSPERMS | S_ISVTX);
	const char *name = pass->spot.name;
	char file[LAYER_FILE_NAME_SIZE];
	int failed;

	switch (pass->entry.header.kind) {
	case ENTRY_FILE:
		failed = linkat(pass->layer_fd, layer_file_name(pass->number, file), dir_fd, name,
				0);
		break;
	case ENTRY_FOLDER:
		failed = (!is_folder(dir_fd, name) && mkdirat(dir_fd, name, 0700)) ||
			 fchmodat(dir_fd, name, mode | S_IRWXU, 0);
		break;
	case ENTRY_SYMLINK:
		failed = symlinkat(pass->entry.link, dir_fd, name);
		break;
	case ENTRY_FIFO:
		failed = mkfifoat(dir_fd, name, 0600);
		break;
	default:
		return link_within(pass->assembly, pass->entry.link, dir_fd, name);
	}
	return failed ? -errno : 0;
}

static int remove_hidden(struct pass *pass, struct sbx_error *err)
{
	return is_whiteout(pass->spot.name) ? apply_whiteout(pass->assembly, &pass->spot, err) : 0;
}

static int add_entry(struct pass *pass, struct sbx_error *err)
{
	const struct layer_entry *entry = &pass->entry;
	int ret = count_entry(pass->assembly, entry->header.size, err);
	auto_close int dir_fd = -1;

	if (ret || !*entry->path || is_whiteout(pass->spot.name) ||
	    entry->header.kind == ENTRY_OTHER)
		return ret;
	dir_fd = make_folders(pass->assembly, pass->spot.folder, err);
	if (dir_fd < 0)
		return dir_fd;
	ret = make_entry(pass, dir_fd);
	if (ret == -EEXIST)
		ret = tree_remove(dir_fd, pass->spot.name, NULL) ?: make_entry(pass, dir_fd);
	if (ret && entry->header.kind == ENTRY_HARD_LINK)
		return error_system(err, ret, "cannot link /%.200s to /%.200s of the image",
				    entry->path, entry->link);
	return ret ? error_system(err, ret, "cannot make /%.200s", entry->path) : 0;
}

/* Only folders: another name may by now be a link to a file that other images share. */
static int date_folder(struct pass *pass, struct sbx_error *err)
{
	const struct entry_header *header = &pass->entry.header;
	const struct timespec times[2] = { { header->time_s }, { header->time_s } };
	auto_close int fd = header->kind == ENTRY_FOLDER
				    ? open_folder(pass->assembly, pass->entry.path, 0)
				    : -1;

	if (fd >= 0)
		utimensat(fd, ".", times, 0);
	return 0;
}

/* A layer's whiteouts do not hide its own entries, wherever they stand in it. */
int assemble_layer(struct assembly *assembly, int layer_fd, struct sbx_error *err)
{
	static int (*const steps[])(struct pass *, struct sbx_error *) = { remove_hidden, add_entry,
									   date_folder };
	auto_close int fd = openat(layer_fd, LAYER_INDEX, O_RDONLY | O_CLOEXEC);
	auto_fclose FILE *index = fd < 0 ? NULL : fdopen(fd, "r");
	struct pass pass = { assembly, layer_fd };
	int ret = 0;

	if (!index)
		return error_system(err, errno, "cannot read its index");
	take_fd(&fd);
	for (size_t i = 0; !ret && i < ARRAY_SIZE(steps); i++) {
		rewind(index);
		for (pass.number = 0; !ret && (ret = layer_next(index, &pass.entry, err)) > 0;
		     pass.number++) {
			find_spot(pass.entry.path, &pass.spot);
			ret = steps[i](&pass, err);
		}
	}
	return ret;
}

/* The old file is a link into a layer, and must not be written. */
static int replace_file(int dir_fd, const char *name, const char *text, struct sbx_error *err)
{
	int ret = dir_fd < 0 ? dir_fd : tree_remove(dir_fd, name, err);
	auto_close int fd = -1;

	if (ret)
		return ret;
	fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	ret = fd < 0 || fchmod(fd, 0644) < 0 ? -errno : file_write_fd(fd, text, strlen(text));
	return ret ? error_system(err, ret, "cannot write the image's %s", name) : 0;
}

int assemble_finish(struct assembly *assembly, struct sbx_error *err)
{
	auto_close int home_fd = make_folders(assembly, "root", err);
	auto_close int etc_fd = home_fd < 0 ? home_fd : make_folders(assembly, "etc", err);
	auto_close int apt_fd = open_folder(assembly, "etc/apt/apt.conf.d", 0);
	int ret = replace_file(etc_fd, "resolv.conf", "nameserver " SBX_PROXY_HOST "\n", err);

	ret = ret ?: replace_file(etc_fd, "hosts", "127.0.0.1 localhost\n::1 localhost\n", err);
	/* apt checks that it has really become the user _apt, and there is only root. */
	if (!ret && apt_fd >= 0)
		ret = replace_file(apt_fd, "00sbx", "APT::Sandbox::User \"root\";\n", err);
	return ret;
}
