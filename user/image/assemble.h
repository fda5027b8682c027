/* SPDX-License-Identifier: MIT */
/*
 * Lays stored layers into one tree, whose files are hard links to theirs. Each path is resolved as
 * if that tree were the root, so no symlink leads out of it.
 */
#ifndef SBX_IMAGE_ASSEMBLE_H
#define SBX_IMAGE_ASSEMBLE_H

#include "image/layer.h"

struct assembly {
	const struct image_store *store;
	int root_fd;
	struct layer_usage usage;
};

int assemble_layer(struct assembly *assembly, int layer_fd, struct sbx_error *err);
/* Adds what a container engine would: the resolver, the hosts, a home, and a setting for apt. */
int assemble_finish(struct assembly *assembly, struct sbx_error *err);

#endif
