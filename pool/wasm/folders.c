// SPDX-License-Identifier: MIT
#include "pool/wasm/folders.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/file.h"

#define ROOTS_MAX 128

static char *roots[ROOTS_MAX];
static size_t root_count;
static bool binding;

/*
 * Takes the place of the C library's open(). WasmEdge opens these folders for reading, which a
 * policy may deny even though it grants something below them. A path to each is all that it needs.
 */
__attribute__((visibility("default"))) int open_for_wasi(const char *path, int flags,
							 ...) __asm__("open");
int open_for_wasi(const char *path, int flags, ...)
{
	unsigned int mode = 0;
	va_list more;

	va_start(more, flags);
	if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE)
		mode = va_arg(more, unsigned int); /* NOLINT(clang-analyzer-valist.*): started. */
	va_end(more);
	if (binding)
		flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

/* Through /proc/PID/mem a module could rewrite the runtime, and so run native code. */
static bool reaches_runtime(int fd, const char *path, int flags)
{
	struct statfs fs;

	if ((flags & O_ACCMODE) == O_RDONLY && strcmp(basename(path), "mem") != 0)
		return false;
	return fstatfs(fd, &fs) < 0 || fs.f_type == PROC_SUPER_MAGIC;
}

/* Takes the place of openat(), with which WasmEdge opens a module's files, following no symlink. */
__attribute__((visibility("default"))) int open_for_module(int dir_fd, const char *path, int flags,
							   ...) __asm__("openat");
int open_for_module(int dir_fd, const char *path, int flags, ...)
{
	unsigned int mode = 0;
	va_list more;
	int fd;

	va_start(more, flags);
	if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE)
		mode = va_arg(more, unsigned int); /* NOLINT(clang-analyzer-valist.*): started. */
	va_end(more);
	fd = (int)syscall(SYS_openat, dir_fd, path, flags, mode);
	if (fd < 0 || !reaches_runtime(fd, path, flags))
		return fd;
	close(fd);
	errno = EACCES;
	return -1;
}

/* Its name in a WasmEdge that was built with _FILE_OFFSET_BITS=64. */
__attribute__((visibility("default"), alias("openat"))) int
open_large_for_module(int dir_fd, const char *path, int flags, ...) __asm__("openat64");

/* A colon ends a name for WasmEdge. Links such as /lib are left out, as projects use those names.
 */
int folders_survey(void)
{
	auto_closedir DIR *root = file_list(AT_FDCWD, "/");
	const struct dirent *entry;
	struct stat st;

	while (root && root_count < ROOTS_MAX && (entry = file_list_next(root))) {
		if (strchr(entry->d_name, ':') ||
		    (entry->d_type != DT_DIR &&
		     (fstatat(dirfd(root), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
		      !S_ISDIR(st.st_mode))))
			continue;
		if (asprintf(&roots[root_count++], "/%s", entry->d_name) < 0)
			return -ENOMEM;
	}
	return 0;
}

static uint32_t count_of(const char *const *texts)
{
	uint32_t count = 0;

	while (texts[count])
		count++;
	return count;
}

/* To WASI, "/x" and "x" are one path. If the current folder has an x, the path means that one. */
size_t folders_start_wasi(WasmEdge_ModuleInstanceContext *wasi, const char *const *argv,
			  const char *const *env, const char *cwd)
{
	const char *folders[ROOTS_MAX + 2] = { "." };
	uint32_t count = 1;
	struct stat st;

	for (size_t i = 0; i < root_count; i++) {
		size_t size = strlen(roots[i]);

		if (lstat(roots[i] + 1, &st) < 0)
			folders[count++] = roots[i];
		else if (!strncmp(cwd, roots[i], size) && cwd[size] == '/' && !strchr(cwd, ':'))
			folders[count++] = cwd;
	}
	binding = true;
	WasmEdge_ModuleInstanceInitWASI(wasi, argv, count_of(argv), env, count_of(env), folders,
					count);
	binding = false;
	return count;
}
