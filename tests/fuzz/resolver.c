// SPDX-License-Identifier: MIT
/*
 * The supervisor's resolver against the kernel's. Each line of the input is one of
 *   d NAME, f NAME, l NAME TARGET   make a folder, a file or a symlink in the current folder
 *   c NAME                          go into that folder
 *   F PATH, N PATH                  resolve it, and follow the last link or not
 *   M PATH, B PATH                  resolve it to make it, or with RESOLVE_BENEATH
 */
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "pool/worker/supervisor/place.h"
#include "pool/worker/supervisor/proc.h"
#include "support/fence.h"
#include "support/target.h"

#define DEPTH_MAX 6

struct supervisor supervisor;
static struct call call;

/* The caller is this process, and no other's folder in /proc is opened. */
bool proc_is_of_process(struct call *unused, int dir_fd)
{
	return faccessat(dir_fd, "self", F_OK, AT_SYMLINK_NOFOLLOW);
}

int proc_follow(struct call *unused, int dir_fd, const char *name)
{
	int fd = openat(dir_fd, name, O_PATH | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int proc_follow_own_fd(struct call *unused, int dir_fd, const char *name)
{
	return -EACCES;
}

int proc_name_self(struct call *unused, const char *name, char *target, size_t size)
{
	return -ENOENT;
}

static void prepare(void)
{
	struct stat st;

	require(!stat("/proc", &st) && !mounts_init(&call.mounts));
	supervisor.setting.devices[SBX_FS_PROC] = st.st_dev;
	call.fds_fd = open("/proc/self/fd", O_PATH | O_CLOEXEC);
	caller_init(&call.caller);
	caller_begin(&call.caller, gettid());
}

static bool is_file_of(const struct place *place, int fd)
{
	struct stat ours, kernels;

	require(!fstat(place->fd, &ours) && !fstat(fd, &kernels));
	return ours.st_dev == kernels.st_dev && ours.st_ino == kernels.st_ino &&
	       ours.st_ino == place->st.stx_ino;
}

/* The path that would be judged must be the file's own: free of links, and leading to it. */
static void check_path(struct place *place)
{
	struct open_how how = { O_PATH | O_NOFOLLOW | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
	auto_close int fd = -1;

	place_locate(&call, place, false);
	if (place->failure)
		return;
	require(place->size == strlen(place->path) && !strstr(place->path, "/../") &&
		!strstr(place->path, "/./") && !strstr(place->path, "//"));
	fd = (int)syscall(SYS_openat2, AT_FDCWD, place->path, &how, sizeof(how));
	require(place->fd < 0 ? fd < 0 : fd >= 0 && is_file_of(place, fd));
}

static void resolve(int dir_fd, const char *path, char way)
{
	PLACE(place);
	struct open_how how = { O_PATH | O_CLOEXEC | (way == 'N' ? O_NOFOLLOW : 0),
				.resolve = way == 'B' ? RESOLVE_BENEATH : 0 };
	auto_close int fd = (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof(how));
	int error = fd < 0 ? -errno : 0;
	int ret;

	place.needs_folder = way == 'M';
	ret = place_find(&call, &place, dir_fd, path, way == 'N' ? FIND_NOFOLLOW : FIND_FOLLOW,
			 how.resolve);
	/* It has room for PATH_MAX bytes of path and targets, and counts links in its own way. */
	if (ret == -ENAMETOOLONG || (error == -ELOOP && ret != -ELOOP))
		return;
	if (ret || place.fd < 0)
		require(error == (ret ?: -ENOENT));
	else
		require(!error && is_file_of(&place, fd));
	if (!ret)
		check_path(&place);
}

static void make(int dir_fd, char kind, char *name)
{
	char *target = strchr(name, ' ');

	if (target)
		*target++ = '\0';
	if (strchr(name, '/'))
		return;
	if (kind == 'd')
		mkdirat(dir_fd, name, 0700);
	else if (kind == 'f')
		mknodat(dir_fd, name, S_IFREG | 0600, 0);
	else if (target && symlinkat(target, dir_fd, name) < 0)
		require(errno != EFAULT);
}

/* Descriptors' numbers differ from one walk to the next, and so do other processes. */
static bool is_repeatable(const char *text)
{
	return !strstr(text, "fd") && !strpbrk(text, "0123456789");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = input_text(data, size);
	auto_free char *top = scratch_path(".");
	auto_close int dir_fd = open(top, O_PATH | O_CLOEXEC);
	int depth = 0;

	if (!call.fds_fd)
		prepare();
	if (!is_repeatable(text))
		return 0;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		int fd;

		if (strlen(line) < 2 || strlen(line) >= PATH_MAX)
			continue;
		if (strchr("dfl", *line))
			make(dir_fd, *line, line + 2);
		else if (strchr("FNMB", *line))
			resolve(dir_fd, line + 2, *line);
		if (*line != 'c' || depth == DEPTH_MAX || strpbrk(line + 2, "./"))
			continue;
		fd = openat(dir_fd, line + 2, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (fd >= 0) {
			close(dir_fd);
			dir_fd = fd;
			depth++;
		}
	}
	scratch_clear(".");
	return 0;
}
