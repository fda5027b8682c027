/* SPDX-License-Identifier: MIT */
/*
 * Grants reading a tree except for the paths of STEP_OMIT. Each folder on the way to one is granted
 * entry by entry, so whatever comes to lie under such a name later has no rule. The same goes for
 * any other entry that is new or replaced there, until the rules are made again.
 */
#ifndef SBX_POOL_WORKER_READABLE_H
#define SBX_POOL_WORKER_READABLE_H

#include "pool/worker/ruleset.h"
#include "protocol/spec.h"

/* The paths that a ruleset was made from. A zeroed one is empty. */
struct sources {
	struct buffer files;   /* NUL-separated; only each one's inode counts */
	struct buffer folders; /* likewise, but their entries count too */
	uint64_t stamp;	       /* hash of them all, as they were when added */
	bool too_recent;       /* one more change might leave the same ctime */
};

/* SOURCES may be NULL. */
int readable_grant(struct ruleset *ruleset, const struct spec *spec, const char *path,
		   struct sources *sources);
void sources_add_file(struct sources *sources, const char *path);
/* False if any of them may have changed. */
bool sources_are_current(const struct sources *sources);
void sources_done(struct sources *sources);

#endif
