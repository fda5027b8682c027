/* SPDX-License-Identifier: MIT */
/* Paths as text. Nothing here follows a symlink. */
#ifndef SBX_BASE_PATH_H
#define SBX_BASE_PATH_H

#include <stdbool.h>

/* Each returns a string that the caller frees, or NULL if memory is short. */
char *path_join(const char *folder, const char *path); /* PATH alone, if it is absolute */
char *path_parent(const char *path);
/* From the current directory, whose loss is a failure too. Sets errno. */
char *path_absolute(const char *path);

/* Removes ".", "..", doubled and trailing slashes, in place. */
void path_normalise(char *path);
/* Cuts a normalised PATH down to its parent. Returns false at the root. */
bool path_ascend(char *path);
/* Whether PATH is FOLDER or lies beneath it. Both are normalised. */
bool path_is_within(const char *path, const char *folder);

#endif
