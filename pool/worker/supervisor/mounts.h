/* SPDX-License-Identifier: MIT */
/*
 * What kind of mount a file lies on. The kernel gives a path for a file on any mount, but only on
 * the sandbox's own does that path mean what the policy's do.
 */
#ifndef SBX_POOL_WORKER_SUPERVISOR_MOUNTS_H
#define SBX_POOL_WORKER_SUPERVISOR_MOUNTS_H

#include <stdbool.h>
#include <stdint.h>

#define MOUNTS_KEPT 32

struct mount_kind {
	uint64_t id;
	uint32_t magic; /* of its file system */
	bool attached;	/* to the sandbox's tree */
};

/* One thread's cache, which is valid until any mount comes or goes. */
struct mounts {
	int mountinfo_fd;
	unsigned int count;
	struct mount_kind kinds[MOUNTS_KEPT];
};

int mounts_init(struct mounts *mounts);
/* FD lies on the mount of that ID. If it is attached, it was so for as long as FD has been open. */
struct mount_kind mounts_classify(struct mounts *mounts, uint64_t id, int fd);

#endif
