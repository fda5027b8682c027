/* SPDX-License-Identifier: MIT */
/* Builds a sandbox's mount namespace. */
#ifndef SBX_POOL_PROCESS_MOUNTS_H
#define SBX_POOL_PROCESS_MOUNTS_H

#include <sys/types.h>

#include <sbx_bpf.h>

#include "protocol/spec.h"
#include "rules/floor.h"

/* The same for all of an agent's sandboxes. */
struct mounts_setting {
	/* The host's tree is read-only and nodev, except where a step says otherwise. */
	bool sealed;
	bool root_owned;	  /* the private file systems belong to root, as on the host */
	const char *agent_state;  /* hidden; may be NULL */
	const char *agent_socket; /* protected from removal; may be NULL */
};

/* Mounts made before the user and the policy are known. Each is detached, or -errno. */
struct mounts_stock {
	struct mounts_setting setting;
	bool separate; /* the process has a mount namespace of its own */
	bool unsealed; /* one of the kernel's file systems may still be writable */
	int private[SBX_FS_COUNT];
	int devices[FLOOR_DEVICE_COUNT];
};

/* Detached mounts, each -errno where the spec has no use for it. */
struct mounts_trees {
	int overlay_fd; /* for STEP_OVERLAY */
	int root_fd;	/* for STEP_IMAGE */
	int host_fd;	/* gets the host's tree, which that replaces */
};

/* Moves the caller, PID 1 of a new PID namespace, into a new mount namespace. */
int mounts_prepare(const struct mounts_setting *setting, struct mounts_stock *stock,
		   struct sbx_error *err);
/*
 * Builds the sandbox's tree in that namespace. The caller now has the client's identity, so that it
 * reaches no path that the client could not. DEVICES gets the number of each private file system,
 * or 0 where the host has no place for it.
 */
int mounts_build(struct mounts_stock *stock, const struct spec *spec, struct mounts_trees *trees,
		 dev_t devices[SBX_FS_COUNT], struct sbx_error *err);

/* These return -errno on failure. First, a detached copy of the tree at PATH. */
int mounts_clone_tree(int dir_fd, const char *path, uint64_t attributes);
/* A new detached file system. OPTIONS are keys and values, and end in NULL. */
int mounts_make_fs(const char *type, const char *const *options, unsigned int attributes);
/* Either descriptor may be -errno, which is then returned. */
int mounts_attach(int tree, int target);

#endif
