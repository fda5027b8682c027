/* SPDX-License-Identifier: MIT */
/*
 * What a sandbox gets as its workspace. Providers run in the client, as the user, and need no
 * agent. Each call has its workspace locked, and may come in another process than the one before.
 */
#ifndef SBX_WORKSPACE_PROVIDER_H
#define SBX_WORKSPACE_PROVIDER_H

#include <stdbool.h>

#include "base/error.h"
#include "base/json.h"
#include "policy/implied/storage.h"

/* The one name in a workspace's folder that a sandbox can reach: the one whose `path` is in it. */
#define WORKSPACE_TREE STORAGE_TREE

struct workspace {
	const char *id;	    /* the sandbox's */
	const char *origin; /* the project's folder, canonical */
	/*
	 * Its own in the store, canonical. Names that start with "record" are taken. It is removed,
	 * with all in it, after a discard or a release that keeps nothing.
	 */
	const char *folder;
	int folder_fd;
	/* An object for the provider's own use, which is saved once provision() has succeeded. */
	struct json_object *notes;
	bool torn; /* its sandbox ran when the machine or the disk failed */
};

/* The caller ends it with provision_done(). */
struct provision {
	char *path;			 /* the sandbox's workspace, or NULL for the origin */
	char *layer;			 /* a STEP_LAYER to lay over it, or NULL */
	struct inventory_job *inventory; /* under way while the sandbox starts, or NULL */
};

struct provider {
	const char *name;
	/* The rest is NULL for a provider that keeps nothing. */
	int (*provision)(struct workspace *workspace, struct provision *out, struct sbx_error *err);
	/*
	 * Runs once the sandbox's processes are gone. Adds what the user is told to REPORT, such as
	 * "branch" and "commit". Returns 1 if the folder holds work and has to stay, and else 0.
	 * After a failure or a crash the folder stays too, and a later call tries again.
	 */
	int (*release)(struct workspace *workspace, struct json_object *report,
		       struct sbx_error *err);
	/*
	 * Undoes what provision() did outside the folder, whatever work there is. It also follows
	 * a provision() that failed or was killed at any point, and `notes` is empty then. May be
	 * NULL.
	 */
	int (*discard)(struct workspace *workspace, struct sbx_error *err);
};

extern const struct provider direct_provider, overlay_provider, worktree_provider;

/* A null NAME means "direct". */
int provider_find(const char *name, const struct provider **out, struct sbx_error *err);

#endif
