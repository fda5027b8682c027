/* SPDX-License-Identifier: MIT */
/* Visiting what a glob matches below a folder, in order and through no symlink. */
#ifndef SBX_POOL_WORKER_FILES_WALK_H
#define SBX_POOL_WORKER_FILES_WALK_H

#include "pool/worker/files/entries.h"
#include "pool/worker/files/glob.h"

struct walk {
	struct operation *op;
	struct glob glob;
	const char *ignored; /* a name to leave out everywhere, or NULL */
	/* `path` is the match's. An error ends the walk. */
	int (*visit)(struct walk *walk, int dir_fd, const char *name, const struct stat *st);
	/* May be NULL. Gets the next matching files early, and sets those that need no visit to
	 * NULL. */
	void (*sift)(struct walk *walk, int dir_fd, const char **names, size_t count);
	void *context;
	struct buffer path; /* starts as what is to come before the names below the folder */
	struct entries entries;
};

/* FOLDER itself may be a symlink. Puts the entries into the reply, and frees `path`. */
int walk_run(struct walk *walk, const char *folder);

#endif
