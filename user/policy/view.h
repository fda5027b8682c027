/* SPDX-License-Identifier: MIT */
/*
 * The file system and the environment as resolving a policy saw them. Each question is put to the
 * kernel once, and view_is_current() tells whether all of them would get the same answers again.
 */
#ifndef SBX_POLICY_VIEW_H
#define SBX_POLICY_VIEW_H

#include <limits.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "policy/limits.h"

#define VIEW_PATH_SIZE (3 * PATH_MAX)

struct view;

struct view *view_new(void);
void view_free(struct view *view);
/*
 * Threads may share a view for this. After so many checks, which take as long as ending a watch
 * does, the view has its folders watched instead of looking at each. That saves a tenth of a warm
 * job.
 */
#define VIEW_CHECKS_UNWATCHED 32
bool view_is_current(struct view *view);
/* Fails if the view ran out of memory or passed a limit, which makes its answers void. */
int view_check(const struct view *view, struct sbx_error *err);

/*
 * From now on, the view answers for a tree in which only HOST_PATHS, each with its NUL, and the
 * folders that lead to them are the host's. All else lies below ROOT. Returns -ENOMEM or 0.
 */
int view_set_root(struct view *view, const char *root, const struct buffer *host_paths);
bool view_is_hosts(const struct view *view, const char *path);
/* Where PATH lies on the host: PATH itself, or ROOM. */
const char *view_locate(const struct view *view, const char *path, char room[VIEW_PATH_SIZE]);

/* The rest take absolute, normalised paths, and but for view_trace() they follow no symlink. */

struct view_stat {
	mode_t type;  /* S_IFDIR, S_IFREG and so on, or 0 if absent or out of the caller's reach */
	dev_t device; /* both are 0 for what is not the host's */
	ino_t inode;
};

/* Like lstat(). An absent path is no failure: -errno is what view_check() would return. */
int view_lstat(struct view *view, const char *path, struct view_stat *out);
/* The type alone, so that replacing the file with another of its type changes nothing. */
mode_t view_type(struct view *view, const char *path);
/* A regular file's content, which the view owns. Other types are -EBADFD; too large is -EFBIG. */
int view_read(struct view *view, const char *path, size_t limit, const struct buffer **out);
/* Opens a regular file that is too large to remember. Any change to it counts. */
int view_open(struct view *view, const char *path);
/* The names of a folder's subfolders and symlinks, each with its NUL. The view owns them. */
int view_list(struct view *view, const char *path, const struct buffer **out);
/* Opens a folder for listing, or returns NULL. Any change to it counts. */
DIR *view_open_folder(struct view *view, const char *path);
/* Adds the names of all of a folder's entries that have that ENDING. Any change to it counts. */
int view_list_ending(struct view *view, const char *path, const char *ending, struct buffer *out);
/* Like getenv(). The view owns the result. */
const char *view_getenv(struct view *view, const char *name);
/* Adds KEY=VALUE and a NUL for each of those that was set. */
void view_list_variables(const struct view *view, struct buffer *out);

struct view_trace {
	char *real; /* canonical as far as it exists; in a loop of symlinks, the last spelling */
	size_t link_count;
	struct view_link {
		char *path;	/* of the symlink itself */
		char *spelling; /* the whole path, resolved up to this symlink */
		uid_t owner;
	} links[PATTERN_LINKS_MAX];
};

/* Resolves any absolute PATH into a zeroed TRACE. Links in /proc differ in a sandbox, and stay. */
int view_trace(struct view *view, const char *path, struct view_trace *trace);
void view_trace_done(struct view_trace *trace);
#define auto_trace auto_cleanup(view_trace_done)
/* The real path alone, which the caller frees, or NULL if view_check() would fail. */
char *view_resolve(struct view *view, const char *path);

#endif
