/* SPDX-License-Identifier: MIT */
/* Matching a glob one name at a time, so that a walk can leave out folders that cannot match. */
#ifndef SBX_POOL_WORKER_FILES_GLOB_H
#define SBX_POOL_WORKER_FILES_GLOB_H

#include "pool/worker/files/limits.h"

/*
 * A state is a set of positions in the glob: bit N is set if its first N names have been matched.
 */
struct glob {
	const char *names[GLOB_NAMES_MAX];
	size_t count;
};

/* Splits TEXT, which GLOB then points into, and adds its names. */
int glob_add(struct glob *glob, char *text, struct sbx_error *err);
uint64_t glob_start(const struct glob *glob);
uint64_t glob_step(const struct glob *glob, uint64_t state, const char *name);

static inline bool glob_accepts(const struct glob *glob, uint64_t state)
{
	return state >> glob->count & 1;
}

/* Whether further names could lead to a match. */
static inline bool glob_goes_on(const struct glob *glob, uint64_t state)
{
	return state & ~(1ULL << glob->count);
}

#endif
