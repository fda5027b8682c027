/* SPDX-License-Identifier: MIT */
/* What a user's own agent, `sbxd --user`, and its clients must agree on. */
#ifndef SBX_BASE_USER_AGENT_H
#define SBX_BASE_USER_AGENT_H

#include "base/field.h"

#define USER_AGENT_SOCKET "sbxd.sock"
/* Its folder: this one in $XDG_RUNTIME_DIR or, if the user has none, the other with their uid. */
#define USER_AGENT_FOLDER "sbx"
#define USER_AGENT_FALLBACK "/tmp/sbx-%u"

/*
 * Sets SOCKET, which the caller frees, to a path in a folder that only this user can
 * write. Without MAKE, an absent folder is -ENOENT.
 */
int user_agent_locate(bool make, char **socket, struct sbx_error *err);
/* Whether PATH names that socket, which need not exist. */
bool user_agent_is_at(const char *path);

/*
 * What an agent that this process started would pass on to its sandboxes, or keep their records by.
 * CONFIG names its settings, or is NULL. The caller puts the result.
 */
struct json_object *user_agent_traits(const char *config);
/* Names the first difference between two of those, or returns NULL. */
const char *user_agent_compare(struct json_object *ours, struct json_object *theirs);

#endif
