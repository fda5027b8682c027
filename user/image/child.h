/* SPDX-License-Identifier: MIT */
/* A program that helps with a pull, and ends with the thread that started it. */
#ifndef SBX_IMAGE_CHILD_H
#define SBX_IMAGE_CHILD_H

#include <stdint.h>
#include <sys/types.h>

struct image_child {
	const char *const *argv;
	char *const *env;
	int stdio[3]; /* -1 for /dev/null */
	int folder_fd;
	uint64_t file_size_max;
	pid_t pid; /* while it has not been waited for */
};

/* Returns -errno or 0. */
int image_child_start(struct image_child *child);
/* Returns its wait status. */
int image_child_wait(struct image_child *child);
/* Kills it, unless it has been waited for. */
void image_child_done(struct image_child *child);

#endif
