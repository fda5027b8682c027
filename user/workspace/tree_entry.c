// SPDX-License-Identifier: MIT
#include "workspace/tree_entry.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/file.h"

#define CHUNK_SIZE (1 << 16)

int entry_look(int dir_fd, const char *name, struct statx *st)
{
	int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH;

	return statx(dir_fd, name, flags, STATX_BASIC_STATS | STATX_BTIME, st) < 0 ? -errno : 0;
}

bool entry_is_mount(const struct statx *st)
{
	return st->stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

struct fd_path {
	char text[40];
};

static struct fd_path fd_path(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/thread-self/fd/%d", fd);
	return path;
}

int entry_chmod(int fd, mode_t mode)
{
	struct fd_path path = fd_path(fd);

	return chmod(path.text, mode & ALLPERMS) < 0 ? -errno : 0;
}

static int reopen(int fd, int flags)
{
	struct fd_path path = fd_path(fd);
	int opened = open(path.text, flags | O_CLOEXEC);

	return opened < 0 ? -errno : opened;
}

static int open_below(int dir_fd, const char *name, unsigned int flags)
{
	struct open_how how = {
		.flags = flags | O_NOFOLLOW | O_CLOEXEC,
		.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV,
	};
	int fd = (int)syscall(SYS_openat2, dir_fd, name, &how, sizeof(how));

	return fd < 0 ? -errno : fd;
}

static int open_regular(int dir_fd, const char *name, struct statx *st, bool widen)
{
	auto_close int handle = open_below(dir_fd, name, O_PATH);
	int ret = handle < 0 ? handle : entry_look(handle, "", st);

	if (ret || !S_ISREG(st->stx_mode))
		return ret ?: -ESTALE;
	/* O_NONBLOCK: the sandbox may hold a lease. */
	ret = reopen(handle, O_RDONLY | O_NONBLOCK);
	if (ret != -EACCES || !widen || entry_chmod(handle, st->stx_mode | S_IRUSR))
		return ret;
	ret = reopen(handle, O_RDONLY | O_NONBLOCK);
	entry_chmod(handle, st->stx_mode);
	return ret;
}

int entry_open(int dir_fd, const char *name, struct statx *st)
{
	return open_regular(dir_fd, name, st, true);
}

int entry_open_as_is(int dir_fd, const char *name, struct statx *st)
{
	return open_regular(dir_fd, name, st, false);
}

int entry_read_link(int dir_fd, const char *name, char target[PATH_MAX])
{
	ssize_t size = readlinkat(dir_fd, name, target, PATH_MAX - 1);

	if (size < 0)
		return errno == EINVAL ? -ESTALE : -errno;
	target[size] = '\0';
	return 0;
}

static int copy_by_hand(int from_fd, int to_fd, off_t at, off_t end)
{
	auto_free char *chunk = malloc(CHUNK_SIZE);
	int ret = 0;

	if (!chunk || lseek(to_fd, at, SEEK_SET) < 0)
		return -errno;
	while (!ret && at < end) {
		ssize_t size = pread(from_fd, chunk, MIN(CHUNK_SIZE, end - at), at);

		if (size <= 0)
			return size ? -errno : 0;
		ret = file_write_fd(to_fd, chunk, size);
		at += size;
	}
	return ret;
}

static int copy_range(int from_fd, int to_fd, off_t at, off_t end)
{
	while (at < end) {
		off_t from = at, to = at;
		ssize_t size = copy_file_range(from_fd, &from, to_fd, &to, end - at, 0);

		/* Falls back to a plain copy, which reports any real I/O error again. */
		if (size <= 0)
			return copy_by_hand(from_fd, to_fd, at, end);
		at += size;
	}
	return 0;
}

int entry_copy_data(int from_fd, int to_fd, uint64_t size, uint64_t *used, uint64_t limit)
{
	off_t end = 0;

	while (end < (off_t)size) {
		off_t at = lseek(from_fd, end, SEEK_DATA);
		int ret;

		end = at < 0 ? at : lseek(from_fd, at, SEEK_HOLE);
		if (end < 0 && errno != ENXIO)
			return -errno;
		end = MIN(end, (off_t)size);
		if (end <= at)
			break;
		*used += end - at;
		ret = *used > limit ? -E2BIG : copy_range(from_fd, to_fd, at, end);
		if (ret)
			return ret;
	}
	return end != (off_t)size && ftruncate(to_fd, (off_t)size) < 0 ? -errno : 0;
}

static bool has_prefix(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static int copy_attribute(int from_fd, int to_fd, const char *name, char *value)
{
	ssize_t size = fgetxattr(from_fd, name, value, XATTR_SIZE_MAX);
	struct stat st;

	/* Unlike data, attributes are checked against the mode at each read. */
	if (size < 0 && errno == EACCES && !fstat(from_fd, &st) &&
	    !fchmod(from_fd, st.st_mode | S_IRUSR)) {
		size = fgetxattr(from_fd, name, value, XATTR_SIZE_MAX);
		fchmod(from_fd, st.st_mode);
	}
	if (size < 0)
		return errno == ENODATA ? 0 : -errno;
	if (!fsetxattr(to_fd, name, value, size, 0))
		return 0;
	return errno == EOPNOTSUPP && !has_prefix(name, OVERLAY_ATTRIBUTE) ? 0 : -errno;
}

int entry_copy_attributes(int from_fd, int to_fd, bool marks)
{
	/* An ACL sets the mode, which may forbid setting the others. */
	static const char *const kinds[] = { "user.", "system.posix_acl_" };
	ssize_t size = flistxattr(from_fd, NULL, 0);
	auto_free char *names = NULL;
	int ret = 0;

	if (size <= 0)
		return size && errno != EOPNOTSUPP ? -errno : 0;
	names = malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);
	size = names ? flistxattr(from_fd, names, XATTR_LIST_MAX) : -1;
	if (size < 0)
		return errno == E2BIG ? -ERANGE : -errno;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		for (char *name = names; !ret && name < names + size; name += strlen(name) + 1)
			if (has_prefix(name, kinds[i]) &&
			    (marks || !has_prefix(name, OVERLAY_ATTRIBUTE)))
				ret = copy_attribute(from_fd, to_fd, name, names + XATTR_LIST_MAX);
	return ret;
}

int entry_set_times(int dir_fd, const char *name, const struct statx *st)
{
	const struct timespec times[] = { { st->stx_atime.tv_sec, st->stx_atime.tv_nsec },
					  { st->stx_mtime.tv_sec, st->stx_mtime.tv_nsec } };

	if (*name ? utimensat(dir_fd, name, times, AT_SYMLINK_NOFOLLOW) : futimens(dir_fd, times))
		return -errno;
	return 0;
}

int folder_widen(struct folder *folder, mode_t more)
{
	struct stat st;
	int ret;

	if (fstat(folder->fd, &st) < 0)
		return -errno;
	if ((st.st_mode & more) == more || st.st_uid != geteuid())
		return 0;
	ret = entry_chmod(folder->fd, st.st_mode | more);
	if (!ret && !folder->widened) {
		folder->mode = st.st_mode;
		folder->widened = true;
	}
	return ret;
}

int folder_enter(struct folder *folder, int dir_fd, const char *name)
{
	auto_folder struct folder handle = { .fd = -1 };
	int ret = 0;

	*folder = handle;
	handle.fd = *name ? open_below(dir_fd, name, O_PATH | O_DIRECTORY)
			  : reopen(dir_fd, O_PATH | O_DIRECTORY);
	if (handle.fd < 0)
		return handle.fd;
	if (faccessat(handle.fd, ".", R_OK | X_OK, AT_EACCESS) < 0)
		ret = folder_widen(&handle, S_IRUSR | S_IXUSR);
	ret = ret ?: open_below(handle.fd, ".", O_RDONLY | O_DIRECTORY);
	if (ret < 0)
		return ret;
	*folder = (struct folder){ ret, handle.mode, handle.widened };
	handle.widened = false;
	return 0;
}

void folder_leave(struct folder *folder)
{
	if (folder->widened)
		entry_chmod(folder->fd, folder->mode);
	folder->widened = false;
	close_fd(&folder->fd);
}

int folder_names(int fd, struct buffer *names)
{
	auto_closedir DIR *dir = file_list(fd, ".");

	if (!dir)
		return -errno;
	for (;;) {
		const struct dirent *entry;

		errno = 0;
		entry = file_list_next(dir);
		if (!entry)
			return names->failed ? -ENOMEM : -errno;
		buffer_add_string(names, entry->d_name);
	}
}

const char *names_next(const struct buffer *names, const char *name)
{
	size_t at = name ? name + strlen(name) + 1 - names->data : 0;

	return at < names->size ? names->data + at : NULL;
}

/* The number of open folders that PATH leads through. Sets *REST to what follows them. */
static size_t shared_depth(const struct dir_cursor *cursor, const char *path, const char **rest)
{
	size_t depth = 1;

	*rest = path;
	for (size_t i = 0; depth < cursor->depth && path[i] && path[i] == cursor->path[i]; i++) {
		if (path[i] == '/') {
			*rest = path + i + 1;
			depth++;
		}
	}
	return depth;
}

int dir_cursor_seek(struct dir_cursor *cursor, const char *path, const char **name)
{
	size_t depth = shared_depth(cursor, path, name);
	const char *slash;
	int ret;

	while (cursor->depth > depth)
		folder_leave(&cursor->folders[--cursor->depth]);
	if (!cursor->depth) {
		ret = folder_enter(cursor->folders, cursor->root_fd, "");
		if (ret)
			return ret;
		cursor->depth = 1;
	}
	if (snprintf(cursor->path, PATH_MAX, "%s", path) >= PATH_MAX)
		return -ENAMETOOLONG;
	for (; (slash = strchr(*name, '/')); *name = slash + 1) {
		struct folder *next = &cursor->folders[cursor->depth];

		if (cursor->depth > TREE_DEPTH_MAX)
			return -ENAMETOOLONG;
		cursor->path[slash - path] = '\0';
		ret = folder_enter(next, next[-1].fd, cursor->path + (*name - path));
		cursor->path[slash - path] = '/';
		if (ret)
			return ret;
		cursor->depth++;
	}
	return cursor->folders[cursor->depth - 1].fd;
}

void dir_cursor_done(struct dir_cursor *cursor)
{
	while (cursor->depth)
		folder_leave(&cursor->folders[--cursor->depth]);
}
