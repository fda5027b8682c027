/* SPDX-License-Identifier: MIT */
/* Whole-file reads and writes. All return -errno on failure. */
#ifndef SBX_BASE_FILE_H
#define SBX_BASE_FILE_H

#include "base/buffer.h"

/* Adds what is left of FD to OUT. More than LIMIT bytes is -EFBIG. */
int file_read_fd(int fd, size_t limit, struct buffer *out);
int file_read(int dir_fd, const char *path, size_t limit, struct buffer *out);
/* One read, with a NUL after it and no use of the heap. Returns its size. */
ssize_t file_read_into(int dir_fd, const char *path, char *text, size_t size);
int file_write_fd(int fd, const void *data, size_t size);
/* Writes TEXT to a file that exists, such as a control file of /proc or of a cgroup. */
int file_write_control(int dir_fd, const char *path, const char *text);
/* Replaces PATH in one step, so that a crash leaves the old content or the new. */
int file_replace(int dir_fd, const char *path, const void *data, size_t size, mode_t mode);
/* Like mkdir -p. */
int file_make_dirs(const char *path, mode_t mode);
/* Whether the caller cannot search a folder of its own, which a chmod would open again. */
bool file_is_closed_by_owner(const char *folder);
/* Opens a folder for listing. Returns NULL with errno set. */
DIR *file_list(int dir_fd, const char *path);
/* The next entry but for "." and "..", or NULL. */
struct dirent *file_list_next(DIR *dir);

#endif
