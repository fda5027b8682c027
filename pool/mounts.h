/* SPDX-License-Identifier: MIT */
#ifndef SBX_POOL_MOUNTS_H
#define SBX_POOL_MOUNTS_H

#include <sys/types.h>

#include <sbx_bpf.h>

#include "protocol/spec.h"

struct mounts_request {
	const struct spec *spec;
	/* The host's tree is read-only and without devices, except where a step shows it otherwise.
	 */
	bool sealed;
	bool root_owned;	  /* the private file systems belong to root, as on the host */
	int overlay_fd;		  /* a detached mount for the spec's STEP_OVERLAY, or -errno */
	const char *agent_state;  /* hidden; may be NULL */
	const char *agent_socket; /* held in place; may be NULL */
};

/*
 * Builds a sandbox's tree. The caller is PID 1 of a new PID namespace, alone in a new mount
 * namespace, and has the client's identity, so that it reaches no path that the client could not.
 * DEVICES gets the number of each private file system, or 0 where the host has no place for it.
 */
int mounts_build(const struct mounts_request *request, dev_t devices[SBX_FS_COUNT],
		 struct sbx_error *err);

#endif
