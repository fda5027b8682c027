// SPDX-License-Identifier: MIT
#include "workspace/disk_reserve.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "workspace/store.h"

#define FILE_SIZE (1 << 20)

/* Several, for a disk that is out of inodes. */
static const char *const names[] = { "reserve-1", "reserve-2", "reserve-3", "reserve-4" };

void disk_reserve_fill(int dir_fd)
{
	struct statvfs fs;

	if (!faccessat(dir_fd, names[0], F_OK, 0) || fstatvfs(dir_fd, &fs) < 0 ||
	    fs.f_bavail * fs.f_frsize < 2 * ARRAY_SIZE(names) * FILE_SIZE)
		return;
	for (size_t i = ARRAY_SIZE(names); i--;) {
		auto_close int fd = openat(dir_fd, names[i], O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

		posix_fallocate(fd, 0, FILE_SIZE);
	}
}

bool disk_reserve_spend(void)
{
	auto_close int fd = store_dir_open(STORE_DIR_WORKSPACES, false, NULL, NULL);
	bool any = false;

	for (size_t i = 0; fd >= 0 && i < ARRAY_SIZE(names); i++)
		any |= !unlinkat(fd, names[i], 0);
	/* Some file systems free the blocks only now. */
	if (any)
		syncfs(fd);
	return any;
}
