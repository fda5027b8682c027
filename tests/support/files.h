/* SPDX-License-Identifier: MIT */
/* Files for the tests. Suites fail in different ways, so these return 0, or -1 with errno set. */
#ifndef SBX_TESTS_FILES_H
#define SBX_TESTS_FILES_H

#include <sys/types.h>

/* Makes the folders before PATH's last slash. */
int make_parents(const char *path, mode_t mode);
int put_bytes(const char *path, const void *data, size_t size, mode_t mode);
int put_text(const char *path, const char *text, mode_t mode);
/* Neither follows a symlink. */
int remove_all(const char *path);
int remove_below(const char *folder);

/*
 * Makes a folder that all may read, and points HOME at its subfolder "home". It is not below /tmp,
 * which sandboxes do not share.
 */
int scratch_make(const char *suite, char *path, size_t size);

#endif
