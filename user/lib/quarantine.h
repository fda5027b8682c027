/* SPDX-License-Identifier: MIT */
/*
 * With no supervisor, a protected name that is absent can be made. This takes it away afterwards.
 */
#ifndef SBX_LIB_QUARANTINE_H
#define SBX_LIB_QUARANTINE_H

#include "lib/profile.h"

/*
 * Moves what has appeared under the profile's unguarded names into the store. Returns a list of
 * {path, rule, kept, error}, or NULL if there was none. Under an OVERLAY the workspace is left out.
 */
struct json_object *quarantine_sweep(const struct profile *profile, bool overlay);

#endif
