/* SPDX-License-Identifier: MIT */
/* What a user should be told at a command's end, although nothing was denied. */
#ifndef SBX_LIB_WARNINGS_H
#define SBX_LIB_WARNINGS_H

#include "lib/profile.h"

/* Returns an object whose "warnings" lists them, which the caller puts. */
struct json_object *warnings_find(const struct profile *profile, struct json_object *exit);

#endif
