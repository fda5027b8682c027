/* SPDX-License-Identifier: MIT */
/* One private file system, and how to bring it back to what it held at the start. */
#ifndef SBX_POOL_WORKER_SCRATCH_H
#define SBX_POOL_WORKER_SCRATCH_H

#include <sys/stat.h>

#include "base/buffer.h"

/* A zeroed one stands for a folder that the host does not have. */
struct scratch {
	int fd;
	dev_t device;
	uint64_t free_inodes;
	/* The root, the mount points that the policy puts inside, and the folders above those. */
	struct fixture *fixtures;
	size_t fixture_count;
};

/* Fails unless PATH is on DEVICE, a file system of that MAGIC: this code empties it. */
int scratch_init(struct scratch *scratch, int dir_fd, const char *path, dev_t device, long magic);
/* Returns false if that did not work or would take long, and the worker has to go instead. */
bool scratch_restore(struct scratch *scratch);

#endif
