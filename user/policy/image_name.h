/* SPDX-License-Identifier: MIT */
/* How images are named. Pure: nothing here looks at a file or asks a server. */
#ifndef SBX_POLICY_IMAGE_NAME_H
#define SBX_POLICY_IMAGE_NAME_H

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

/*
 * Checks GIVEN and spells it in full, as "docker.io/library/debian:latest" for "debian". A relative
 * path starts at FOLDER, or if that is NULL at the current one. The caller frees *NAME.
 */
int image_name_complete(const char *given, const char *folder, char **name, struct sbx_error *err);

/* The rest take a complete name. */

/* Whether it is a folder's or an archive's. If so, FILE gets the path that changes with it. */
bool image_name_file(const char *name, char file[PATH_MAX]);
/* Whether its registry is on the loopback, where it needs no TLS. */
bool image_name_is_loopback(const char *name);
/*
 * Fails for a registry at the address of a metadata service or of the local link. A private address
 * passes only if the user has ASKED for this pull, rather than a policy.
 */
int image_name_check_registry(const char *name, bool asked, struct sbx_error *err);

#endif
