/* SPDX-License-Identifier: MIT */
/* What a worker does in a sandbox whose root is an image. */
#ifndef SBX_POOL_WORKER_IMAGE_H
#define SBX_POOL_WORKER_IMAGE_H

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "base/error.h"

/*
 * The worker starts in the host's root, so that it loads no library of the image's. This moves it
 * into the image, and drops the capability for that. Only CAP_SYS_PTRACE stays, with TRACES.
 */
int image_enter(bool traces, struct sbx_error *err);
/*
 * Commands are root in a namespace that has one user and one group. This answers the calls that
 * name any other as if they had worked. It comes after the worker's own filter.
 */
int image_pretend_root(struct sbx_error *err);

/* The folder that gets the root's changes. Any change below it first makes a name in it. */
struct image_state {
	struct stat st;
	ssize_t attributes_size;
	int flags;
};
void image_state_take(struct image_state *state);
bool image_is_unchanged(const struct image_state *at_start);

#endif
