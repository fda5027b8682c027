/* SPDX-License-Identifier: MIT */
/* The root of a sandbox in an image: a private layer over the image's files. */
#ifndef SBX_POOL_PROCESS_ROOT_H
#define SBX_POOL_PROCESS_ROOT_H

#include "protocol/spec.h"

enum root_fd {
	ROOT_FD_MOUNT, /* detached */
	ROOT_FD_IMAGE, /* holds the lock that keeps the image from being removed */
	ROOT_FD_UPPER, /* the folder that gets the changes */
	ROOT_FDS,
};

/*
 * For a process with the client's identity, in user and mount namespaces that end with it. It opens
 * no file of the image.
 */
int root_make(const struct spec *spec, int fds[ROOT_FDS], struct sbx_error *err);
/*
 * Binds the spec's paths of the host into the mount ROOT_FD, and makes that the root of the
 * caller's mount namespace. Returns a detached copy of the old root.
 */
int root_enter(const struct spec *spec, int root_fd, struct sbx_error *err);

#endif
