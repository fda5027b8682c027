// SPDX-License-Identifier: MIT
#include "files.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"

#define OPEN_FOLDERS_MAX 16

static int with_errno(int ret)
{
	if (!ret)
		return 0;
	errno = -ret;
	return -1;
}

int make_parents(const char *path, mode_t mode)
{
	const char *slash = strrchr(path, '/');
	auto_free char *parent = NULL;

	if (!slash || slash == path)
		return 0;
	parent = strndup(path, slash - path);
	if (!parent)
		return -1;
	return access(parent, F_OK) ? with_errno(file_make_dirs(parent, mode)) : 0;
}

int put_bytes(const char *path, const void *data, size_t size, mode_t mode)
{
	auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);

	return fd < 0 ? -1 : with_errno(file_write_fd(fd, data, size));
}

int put_text(const char *path, const char *text, mode_t mode)
{
	return put_bytes(path, text, strlen(text), mode);
}

static int remove_inner(const char *path, const struct stat *st, int type, struct FTW *place)
{
	return place->level ? remove(path) : 0;
}

int remove_below(const char *folder)
{
	return nftw(folder, remove_inner, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS);
}

int remove_all(const char *path)
{
	return remove_below(path) ?: remove(path);
}

int scratch_make(const char *suite, char *path, size_t size)
{
	char home[PATH_MAX];

	if (geteuid())
		snprintf(path, size, "%s/.cache/sbx-%s-XXXXXX", getenv("HOME") ?: "", suite);
	else
		snprintf(path, size, "/var/cache/sbx-%s-XXXXXX", suite);
	if (make_parents(path, 0755) || !mkdtemp(path) || chmod(path, 0755))
		return -1;
	snprintf(home, sizeof(home), "%s/home", path);
	return mkdir(home, 0700) ?: setenv("HOME", home, 1);
}
