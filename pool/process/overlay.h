/* SPDX-License-Identifier: MIT */
/* Overlays: the view that a spec's STEP_OVERLAY asks for, and the root over its STEP_IMAGE. */
#ifndef SBX_POOL_PROCESS_OVERLAY_H
#define SBX_POOL_PROCESS_OVERLAY_H

#include "pool/identity.h"
#include "pool/process/root.h"

struct overlay_layers {
	int lowers[2]; /* the top one first */
	size_t lower_count;
	int layer_fd; /* holds LAYER_UPPER and LAYER_WORK */
	bool is_root;
	bool is_volatile; /* the changes end with the sandbox, so nothing has to reach the disk */
};

/* These three return a detached mount. */
int overlay_create(const struct overlay_layers *layers);
/* For a caller that has all capabilities in a user namespace, which maps only its own IDs. */
int overlay_make(const struct spec *spec, struct sbx_error *err);
/* For root, whose supplementary groups must be IDENTITY's. */
int overlay_make_for(const struct identity *identity, const struct spec *spec,
		     struct sbx_error *err);

/* For either caller. *USERS_FD gets a user namespace in which IDENTITY is root. */
int overlay_make_root(const struct identity *identity, const struct spec *spec, int fds[ROOT_FDS],
		      int *users_fd, struct sbx_error *err);

#endif
