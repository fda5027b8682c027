/* SPDX-License-Identifier: MIT */
/*
 * The resolver: where a caller's path leads. It holds what it finds by descriptor, so that the file
 * that is judged is the one that is used, whatever happens to the path meanwhile.
 */
#ifndef SBX_POOL_WORKER_SUPERVISOR_PLACE_H
#define SBX_POOL_WORKER_SUPERVISOR_PLACE_H

#include <sys/stat.h>

#include "pool/worker/supervisor/call.h"

struct place {
	int dir_fd;	 /* the folder that has, or would have, the name; -1 if it has none */
	int fd;		 /* the file; -1 if it is absent or was not asked for */
	struct statx st; /* with a mode of 0 if it is absent */
	/* With the trailing slash, if there was one. After -EACCES, the rest of the path. */
	char name[PATH_MAX];
	bool needs_folder; /* set by the caller, to make the name if it is absent */
	bool has_path;	   /* the given path is already the real one */
	bool through_proc; /* so the same path would lead the supervisor elsewhere */

	/* Set by place_locate(). */
	char path[PATH_MAX];
	size_t size;
	enum sbx_reason failure; /* why `path` cannot be trusted */
	struct mount_kind mount;
	dev_t device;
};

void place_init(struct place *place);
void place_done(struct place *place);
/* Declares one. An initialiser would clear 8 KiB for each call. */
#define PLACE(name)                                 \
	auto_cleanup(place_done) struct place name; \
	place_init(&(name))

enum find {
	FIND_NAME,     /* only the folder, and what the name holds for now */
	FIND_NOFOLLOW, /* the file too, which may be a symlink */
	FIND_FOLLOW,
};

/*
 * Resolves PATH from the caller's descriptor DIR, with openat2()'s RESOLVE flags. An absent last
 * name is no failure with FIND_NAME or `needs_folder`. -ENOSYS means that those flags cannot be
 * honoured for this path.
 */
int place_find(struct call *call, struct place *place, int dir, const char *path, enum find how,
	       uint64_t resolve);
/* Finds the name that PATH has from the current folder of the supervisor's own thread. */
int place_find_here(struct call *call, struct place *place, const char *path);
/* Takes FD, or passes it on if it is an error. */
int place_from_fd(struct place *place, int fd);
/* Reads again what the name holds. */
int place_look(struct place *place);
/* Finds the real path: with BY_NAME that of the name, whatever is mounted on it. */
void place_locate(struct call *call, struct place *place, bool by_name);

static inline mode_t place_type(const struct place *place)
{
	return place->st.stx_mode & S_IFMT;
}

/*
 * Whether a move between two located places crosses file systems. Another mount of the same one may
 * be there for a rule, which is the better answer.
 */
static inline bool places_are_apart(const struct place *a, const struct place *b)
{
	return a->mount.id != b->mount.id && a->device != b->device;
}

dev_t place_device_number(const struct place *place); /* of a device file */
/*
 * Whether the file is another user's, in a sticky world-writable folder. The kernel's
 * fs.protected_* settings do not see the supervisor's calls.
 */
bool place_is_planted(const struct place *place);
bool place_has_slash(const struct place *place);
/* Whether the name is ".", ".." or "/", which no call can make, move or remove. */
bool place_is_dots(const struct place *place);

#endif
