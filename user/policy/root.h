/* SPDX-License-Identifier: MIT */
/* A policy's image, as the user's store has it, and the paths of the host that show in it. */
#ifndef SBX_POLICY_ROOT_H
#define SBX_POLICY_ROOT_H

#include <string.h>

#include "base/json.h"
#include "policy/view.h"

#define IMAGE_ID_SIZE 65

struct policy_root {
	char id[IMAGE_ID_SIZE]; /* empty if the image has yet to be pulled */
	char *store;		/* STORAGE_IMAGES, canonical */
	char *folder;		/* the image's in that */
	struct view_stat status;
	struct json_object *record;
	struct buffer host_paths; /* canonical, each with its NUL. None lies in another */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare. */
#define for_each_host_path(path, root)                                             \
	for (const char *path = (root)->host_paths.data;                           \
	     (path) && (path) < (root)->host_paths.data + (root)->host_paths.size; \
	     (path) += strlen(path) + 1)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
