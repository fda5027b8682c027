// SPDX-License-Identifier: MIT
#include "pool/worker/supervisor/place.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "pool/worker/supervisor/proc.h"

#define LINKS_MAX 40
/* The uid that every unmapped user has in a user namespace. */
#define OVERFLOW_UID 65534
#define DELETED " (deleted)"
#define RESOLVE_SCOPED (RESOLVE_BENEATH | RESOLVE_IN_ROOT)

void place_init(struct place *place)
{
	place->dir_fd = place->fd = -1;
	place->st.stx_mode = 0;
	place->name[0] = '\0';
	place->needs_folder = place->has_path = place->through_proc = false;
}

void place_done(struct place *place)
{
	close_fd(&place->dir_fd);
	close_fd(&place->fd);
	place_init(place);
}

static int look(int dir_fd, const char *name, struct statx *st)
{
	const int flags =
		AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;

	if (!statx(dir_fd, name, flags, STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID, st))
		return 0;
	st->stx_mode = 0;
	return -errno;
}

static dev_t device_of(const struct statx *st)
{
	return makedev(st->stx_dev_major, st->stx_dev_minor);
}

dev_t place_device_number(const struct place *place)
{
	return makedev(place->st.stx_rdev_major, place->st.stx_rdev_minor);
}

bool place_has_slash(const struct place *place)
{
	return strchr(place->name, '/');
}

static bool is_dots(const char *name)
{
	size_t size = strcspn(name, "/");

	return size <= 2 && strspn(name, ".") == size;
}

bool place_is_dots(const struct place *place)
{
	return is_dots(place->name);
}

int place_from_fd(struct place *place, int fd)
{
	if (fd < 0)
		return fd;
	close_fd(&place->dir_fd);
	close_fd(&place->fd);
	place->fd = fd;
	return look(fd, "", &place->st);
}

/* A trailing slash would make the kernel follow a symlink. */
static const char *bare_name(const char *name, char bare[NAME_MAX + 1])
{
	size_t size = strcspn(name, "/");

	if (size > NAME_MAX)
		return NULL;
	memcpy(bare, name, size);
	bare[size] = '\0';
	return bare;
}

int place_look(struct place *place)
{
	char bare[NAME_MAX + 1];
	int ret = bare_name(place->name, bare) ? look(place->dir_fd, bare, &place->st)
					       : -ENAMETOOLONG;

	return ret == -ENOENT ? 0 : ret;
}

/* The place's folder is where the walk stands, and its name what is left of the path. */
struct walk {
	struct call *call;
	struct place *place;
	uint64_t resolve;
	unsigned int links;
};

static int open_path(int dir_fd, const char *path, int flags, uint64_t resolve)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags, .resolve = resolve };
	int fd = (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof(how));

	return fd < 0 ? -errno : fd;
}

static bool is_in_proc(struct call *call, int fd)
{
	struct statx st;

	return look(fd, "", &st) ||
	       mounts_classify(&call->mounts, st.stx_mnt_id, fd).magic == PROC_SUPER_MAGIC;
}

/* Takes FD, which is where the first SIZE bytes of the rest lead. */
static void advance(struct place *place, int fd, size_t size)
{
	const char *rest = place->name + size + strspn(place->name + size, "/");

	close_fd(&place->dir_fd);
	place->dir_fd = fd;
	memmove(place->name, rest, strlen(rest) + 1);
}

/* Where the last name starts. */
static size_t last_name_at(const char *path)
{
	size_t at = strlen(path);

	while (at && path[at - 1] == '/')
		at--;
	while (at && path[at - 1] != '/')
		at--;
	return at;
}

/*
 * Lets the kernel walk up to the last name. Only /proc/self means something different to the
 * supervisor than to the caller, and a walk through it ends in /proc, fails, or comes out at the
 * same place. Where that is in doubt, or to find the folder that refuses, step() does the walk.
 */
static int leap(struct walk *walk)
{
	struct place *place = walk->place;
	size_t size = last_name_at(place->name);
	char first = place->name[size];
	bool through_links;
	int fd;

	if (!size)
		return 0;
	place->name[size] = '\0';
	fd = open_path(place->dir_fd, place->name, O_DIRECTORY, RESOLVE_NO_SYMLINKS);
	through_links = fd == -ELOOP;
	if (through_links)
		fd = open_path(place->dir_fd, place->name, O_DIRECTORY, RESOLVE_NO_MAGICLINKS);
	place->name[size] = first;
	if (through_links && fd >= 0 && is_in_proc(walk->call, fd))
		close_fd(&fd);
	if (fd < 0)
		return through_links || fd == -EACCES ? 0 : fd;
	advance(place, fd, size);
	return 0;
}

/* Puts TEXT in place of the SIZE bytes at AT. */
static int splice_text(char path[PATH_MAX], size_t at, size_t size, const char *text)
{
	size_t length = strlen(text), tail = strlen(path + at + size) + 1;

	if (at + length + tail > PATH_MAX)
		return -ENAMETOOLONG;
	memmove(path + at + length, path + at + size, tail);
	memcpy(path + at, text, length); // NOLINT(bugprone-not-null-terminated-result)
	return 0;
}

bool place_is_planted(const struct place *place)
{
	const mode_t shared = S_ISVTX | S_IWOTH;
	uid_t owner = place->st.stx_uid;
	struct statx dir;

	return owner != geteuid() && place->dir_fd >= 0 && !look(place->dir_fd, "", &dir) &&
	       (dir.stx_mode & shared) == shared && (dir.stx_uid != owner || owner == OVERFLOW_UID);
}

static int read_link(int fd, char target[PATH_MAX])
{
	ssize_t size = readlinkat(fd, "", target, PATH_MAX - 1);

	if (size <= 0)
		return size ? -errno : -ENOENT;
	target[size] = '\0';
	return 0;
}

/* The place's file is the symlink NAME. Replaces that file or, closing it, the name in the path. */
static int follow(struct walk *walk, const char *name, bool *jumped)
{
	struct place *place = walk->place;
	char target[PATH_MAX];
	int ret = -ENOENT;

	if (++walk->links > LINKS_MAX)
		return -ELOOP;
	if (place_is_planted(place))
		return -EACCES;
	if (device_of(&place->st) == supervisor.setting.devices[SBX_FS_PROC]) {
		place->through_proc = true;
		*jumped = proc_is_of_process(walk->call, place->dir_fd);
		if (*jumped) {
			close_fd(&place->fd);
			ret = proc_follow(walk->call, place->dir_fd, name);
			place->fd = ret < 0 ? -1 : ret;
			return ret < 0 ? ret : look(place->fd, "", &place->st);
		}
		ret = proc_name_self(walk->call, name, target, sizeof(target));
	}
	if (ret == -ENOENT)
		ret = read_link(place->fd, target);
	close_fd(&place->fd);
	return ret ?: splice_text(place->name, 0, strlen(name), target);
}

static int open_name(struct walk *walk, const char *name, bool is_last, bool *jumped)
{
	struct place *place = walk->place;
	/* On the way, only a folder will do. That also sets off an automount. */
	int fd = is_last ? -ENOTDIR : open_path(place->dir_fd, name, O_NOFOLLOW | O_DIRECTORY, 0);

	if (fd == -ENOTDIR)
		fd = open_path(place->dir_fd, name, O_NOFOLLOW, 0);
	if (fd == -EACCES) {
		fd = proc_follow_own_fd(walk->call, place->dir_fd, name);
		*jumped = fd >= 0;
		place->through_proc |= *jumped;
	}
	if (fd < 0)
		return fd;
	place->fd = fd;
	return look(fd, "", &place->st);
}

enum progress {
	PROGRESS_DONE,
	PROGRESS_FOLDER, /* it has entered one */
	PROGRESS_LINK,	 /* the rest of the path has changed */
};

static int step(struct walk *walk, enum find how)
{
	struct place *place = walk->place;
	bool is_last = !last_name_at(place->name), jumped = false;
	char name[NAME_MAX + 1];
	int ret;

	if (is_last && how == FIND_NAME)
		return place_look(place);
	if (!bare_name(place->name, name))
		return -ENAMETOOLONG;
	place->st.stx_mode = 0;
	ret = open_name(walk, *name ? name : ".", is_last, &jumped);
	if (ret)
		return ret == -ENOENT && is_last ? PROGRESS_DONE : ret;
	if (!jumped && place_type(place) == S_IFLNK &&
	    (how == FIND_FOLLOW || place_has_slash(place))) {
		ret = follow(walk, name, &jumped);
		if (ret || !jumped)
			return ret ?: PROGRESS_LINK;
	}
	if (place_has_slash(place) && place_type(place) != S_IFDIR)
		return -ENOTDIR;
	if (!is_last) {
		advance(place, take_fd(&place->fd), strlen(name));
		return PROGRESS_FOLDER;
	}
	if (jumped || is_dots(name))
		close_fd(&place->dir_fd);
	return PROGRESS_DONE;
}

/* For the start of a path, and of a symlink's target. */
static int enter(struct walk *walk)
{
	struct place *place = walk->place;
	int ret = leap(walk);
	int root;

	if (ret || place->name[0] != '/')
		return ret;
	root = open_path(AT_FDCWD, "/", O_DIRECTORY, 0);
	if (root < 0)
		return root;
	advance(place, root, 0);
	if (!place->name[0])
		strcpy(place->name, "/");
	return 0;
}

static int walk_path(struct walk *walk, enum find how)
{
	int ret = PROGRESS_LINK;

	while (ret > PROGRESS_DONE) {
		ret = ret == PROGRESS_LINK ? enter(walk) : 0;
		ret = ret ?: step(walk, how);
	}
	return ret;
}

static bool is_plain_and_absolute(const char *path)
{
	for (const char *at = path; *at; at = strchrnul(at + 1, '/'))
		if (*at != '/' || is_dots(at + 1))
			return false;
	return true;
}

/* Most paths have no symlink, and so mean the same to everybody. Gives -ELOOP for the rest. */
static int find_at_once(struct place *place, enum find how)
{
	int fd = open_path(place->dir_fd, place->name, how == FIND_FOLLOW ? 0 : O_NOFOLLOW,
			   RESOLVE_NO_SYMLINKS);

	if (fd < 0)
		return fd == -EACCES ? -ELOOP : fd;
	place->has_path = is_plain_and_absolute(place->name);
	if (place->has_path) {
		place->size = strlen(place->name);
		memcpy(place->path, place->name, place->size + 1);
	}
	return place_from_fd(place, fd);
}

/* Only the kernel can keep a walk within bounds while folders move, so it does all of that. */
static int walk_bounded(struct walk *walk, enum find how)
{
	struct place *place = walk->place;
	int fd = open_path(place->dir_fd, place->name, how == FIND_FOLLOW ? 0 : O_NOFOLLOW,
			   walk->resolve | RESOLVE_NO_MAGICLINKS);
	size_t size = last_name_at(place->name);
	char first = place->name[size];
	int ret;

	if (fd == -ELOOP && !(walk->resolve & (RESOLVE_NO_SYMLINKS | RESOLVE_NO_MAGICLINKS)))
		return walk->resolve & RESOLVE_SCOPED ? fd : -ENOSYS;
	if (fd != -ENOENT) {
		ret = place_from_fd(place, fd);
		place->name[0] = '\0';
		return !ret && is_in_proc(walk->call, place->fd) ? -ENOSYS : ret;
	}
	if (size) {
		place->name[size] = '\0';
		fd = open_path(place->dir_fd, place->name, O_DIRECTORY,
			       walk->resolve | RESOLVE_NO_MAGICLINKS);
		place->name[size] = first;
		if (fd < 0)
			return fd;
		advance(place, fd, size);
	}
	/* If the name exists after all, it is a dangling symlink or has just been made. */
	ret = place_look(place);
	if (ret || !place_type(place))
		return ret;
	return place_type(place) == S_IFLNK ? -ENOENT : -EAGAIN;
}

int place_find(struct call *call, struct place *place, int dir, const char *path, enum find how,
	       uint64_t resolve)
{
	struct walk walk = { call, place, resolve & ~RESOLVE_CACHED };
	int ret;

	if (!*path)
		return -ENOENT;
	memcpy(place->name, path, strlen(path) + 1);
	if (*path != '/' || resolve & RESOLVE_IN_ROOT) {
		ret = caller_fd(&call->caller, dir);
		if (ret < 0)
			return ret;
		place->dir_fd = ret;
	}
	if (walk.resolve)
		return walk_bounded(&walk, how);
	ret = how == FIND_NAME || place->needs_folder ? -ELOOP : find_at_once(place, how);
	return ret == -ELOOP ? walk_path(&walk, how) : ret;
}

int place_find_here(struct call *call, struct place *place, const char *path)
{
	int fd = open_path(AT_FDCWD, *path == '/' ? "/" : ".", O_DIRECTORY, 0);

	if (fd < 0)
		return fd;
	place->dir_fd = fd;
	memcpy(place->name, path, strlen(path) + 1);
	return walk_path(&(struct walk){ call, place }, FIND_NAME);
}

static bool is_same_file(const struct statx *a, const struct statx *b)
{
	return a->stx_ino == b->stx_ino && a->stx_mnt_id == b->stx_mnt_id;
}

static bool leads_to(const char *path, const struct statx *st)
{
	struct statx found;

	return !look(AT_FDCWD, path, &found) && is_same_file(&found, st);
}

/* Sets the place's path to that of FD, which it had last if it has been removed. */
static enum sbx_reason read_path(struct call *call, struct place *place, int fd)
{
	const ssize_t mark = sizeof(DELETED) - 1;
	char name[FD_NAME_SIZE];
	ssize_t size = readlinkat(call->fds_fd, fd_name(name, fd), place->path, PATH_MAX - 1);
	struct statx st;

	place->size = size < 0 ? 0 : size;
	place->path[place->size] = '\0';
	if (size <= 0)
		return errno == ENAMETOOLONG ? SBX_REASON_TOO_LONG : SBX_REASON_UNREACHABLE;
	/* A file that was moved out from under its bind mount reads as "/". */
	if (size == 1 && (look(fd, "", &st) || !leads_to("/", &st)))
		return SBX_REASON_UNREACHABLE;
	if (size > mark && !strcmp(place->path + size - mark, DELETED)) {
		if (look(fd, "", &st))
			return SBX_REASON_UNREACHABLE;
		if (S_ISDIR(st.stx_mode) ? !st.stx_nlink : !leads_to(place->path, &st))
			place->path[place->size -= mark] = '\0';
	}
	return *place->path == '/' ? SBX_REASON_NONE : SBX_REASON_UNREACHABLE;
}

static enum sbx_reason add_name(struct place *place)
{
	size_t size = strlen(place->name), at = place->size + (place->size > 1);

	while (size && place->name[size - 1] == '/')
		size--;
	if (at + size >= PATH_MAX)
		return SBX_REASON_TOO_LONG;
	place->path[at - 1] = '/';
	memcpy(place->path + at, place->name, size);
	place->size = at + size;
	place->path[place->size] = '\0';
	return SBX_REASON_NONE;
}

void place_locate(struct call *call, struct place *place, bool by_name)
{
	bool named = place->dir_fd >= 0;
	bool is_mount = place_type(place) && place->st.stx_attributes & STATX_ATTR_MOUNT_ROOT;
	bool on_folder = named && (place->fd < 0 || (by_name && is_mount));
	struct statx st = place->st;

	place->failure = SBX_REASON_NONE;
	if (named || !place->has_path)
		place->failure = read_path(call, place, named ? place->dir_fd : place->fd);
	if (!place->failure && named)
		place->failure = add_name(place);
	if (on_folder && look(place->dir_fd, "", &st))
		st = (struct statx){ .stx_mnt_id = UINT64_MAX };
	/* After the path, so that a mount which was detached before that is not missed. */
	place->mount = mounts_classify(&call->mounts, st.stx_mnt_id,
				       on_folder ? place->dir_fd : place->fd);
	place->device = device_of(&st);
	if (!place->mount.attached)
		place->failure = SBX_REASON_UNREACHABLE;
}
