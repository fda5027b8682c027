/* SPDX-License-Identifier: MIT */
/* Single entries of a tree that is not trusted, under the rules of tree.h. All return -errno. */
#ifndef SBX_WORKSPACE_TREE_ENTRY_H
#define SBX_WORKSPACE_TREE_ENTRY_H

#include <limits.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "workspace/tree.h"

#define OVERLAY_ATTRIBUTE "user.overlay."

/* An empty NAME is DIR_FD itself. */
int entry_look(int dir_fd, const char *name, struct statx *st);
bool entry_is_mount(const struct statx *st);
/* FD may be O_PATH. */
int entry_chmod(int fd, mode_t mode);
/* Opens a regular file for reading. Anything else is -ESTALE. */
int entry_open(int dir_fd, const char *name, struct statx *st);
/* The same, but never changes its mode to do so. */
int entry_open_as_is(int dir_fd, const char *name, struct statx *st);
int entry_read_link(int dir_fd, const char *name, char target[PATH_MAX]);
/* Adds the bytes that it copies to *USED, and fails with -E2BIG rather than pass LIMIT. */
int entry_copy_data(int from_fd, int to_fd, uint64_t size, uint64_t *used, uint64_t limit);
/* Copies user attributes and ACLs, and overlayfs's own marks only if MARKS is set. */
int entry_copy_attributes(int from_fd, int to_fd, bool marks);
int entry_set_times(int dir_fd, const char *name, const struct statx *st);

/* An open folder, which its owner may list and search until it is left. */
struct folder {
	int fd; /* -1 if there is none */
	mode_t mode;
	bool widened;
};

int folder_enter(struct folder *folder, int dir_fd, const char *name);
/* Adds the owner's bits in MORE to its mode for that long too. */
int folder_widen(struct folder *folder, mode_t more);
void folder_leave(struct folder *folder);
#define auto_folder auto_cleanup(folder_leave)
/* Adds each name with its terminator. */
int folder_names(int fd, struct buffer *names);
/* The one after NAME, the first after NULL, and NULL after the last. */
const char *names_next(const struct buffer *names, const char *name);

/* Reaches paths below ROOT_FD, and keeps the folders on the way open for the next path. */
struct dir_cursor {
	int root_fd;
	size_t depth;
	struct folder folders[TREE_DEPTH_MAX + 1];
	char path[PATH_MAX];
};

/* Returns the folder that holds PATH, which is the cursor's until its next use, and sets *NAME. */
int dir_cursor_seek(struct dir_cursor *cursor, const char *path, const char **name);
void dir_cursor_done(struct dir_cursor *cursor);
#define auto_dir_cursor auto_cleanup(dir_cursor_done)

#endif
