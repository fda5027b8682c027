// SPDX-License-Identifier: MIT
#include "pool/worker/supervisor/mounts.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/vfs.h>

#include "base/cleanup.h"

int mounts_init(struct mounts *mounts)
{
	mounts->count = 0;
	mounts->mountinfo_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
	return mounts->mountinfo_fd < 0 ? -errno : 0;
}

/* Each line starts with a mount's ID. */
static bool is_listed(int mountinfo_fd, uint64_t id)
{
	bool in_id = true;
	uint64_t number = 0;
	char text[4096];
	ssize_t size;

	for (off_t at = 0; (size = pread(mountinfo_fd, text, sizeof(text), at)) > 0; at += size) {
		for (ssize_t i = 0; i < size; i++) {
			if (text[i] == '\n') {
				in_id = true;
				number = 0;
			} else if (in_id && text[i] != ' ') {
				number = number * 10 + (text[i] - '0');
			} else if (in_id && number == id) {
				return true;
			} else {
				in_id = false;
			}
		}
	}
	return false;
}

struct mount_kind mounts_classify(struct mounts *mounts, uint64_t id, int fd)
{
	struct mount_kind kind = { id };
	struct statfs fs;

	if (poll(&(struct pollfd){ mounts->mountinfo_fd, POLLPRI }, 1, 0))
		mounts->count = 0;
	for (unsigned int i = 0; i < mounts->count && i < MOUNTS_KEPT; i++)
		if (mounts->kinds[i].id == id)
			return mounts->kinds[i];
	if (fstatfs(fd, &fs) < 0)
		return kind;
	kind.magic = fs.f_type;
	kind.attached = is_listed(mounts->mountinfo_fd, id);
	/* Other mounts are not cached: nothing signals when one's ID is reused. */
	if (kind.attached)
		mounts->kinds[mounts->count++ % MOUNTS_KEPT] = kind;
	return kind;
}
