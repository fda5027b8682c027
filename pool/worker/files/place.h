/* SPDX-License-Identifier: MIT */
/* Taking apart a path as a client wrote it. Results are for the caller to free, or NULL. */
#ifndef SBX_POOL_WORKER_FILES_PLACE_H
#define SBX_POOL_WORKER_FILES_PLACE_H

/* PATH without the slashes at its end. */
char *place_trim(const char *path);
/* The folder that holds PATH's last name. */
char *place_parent(const char *path);
/* Where PATH leads once its last name is no symlink. Sets errno on failure. */
char *place_follow(const char *path);

#endif
