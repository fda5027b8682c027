/* SPDX-License-Identifier: MIT */
/*
 * Git has to write a few files that also decide what it runs. A sandbox's version of one is never
 * installed: it is read, and if it is harmless, written anew. No heap is used.
 */
#ifndef SBX_RULES_GIT_REVIEW_H
#define SBX_RULES_GIT_REVIEW_H

#include "rules/git/config.h"

/* What is installed has this name, and a suffix, until it is complete. The rules guard it too. */
#define GIT_REVIEW_DRAFT ".sbx-reviewed"
/* All that a commondir may hold. */
#define GIT_COMMON_FOLDER "../..\n"
#define GIT_LOCK ".lock"
#define GIT_WHY_SIZE 384

enum git_file {
	GIT_FILE_OTHER,
	GIT_FILE_SETTINGS,
	GIT_FILE_LOCK,	  /* the next settings, which git outside would take without a review */
	GIT_FILE_POINTER, /* a .git that is a file */
	GIT_FILE_COMMON,
};

struct git_review {
	const char *path; /* canonical */
	const char *before, *after;
	size_t before_size, after_size;
	/* Which of SBX_RIGHT_WRITE, _SYMLINK and _FILL the sandbox has at a normalised path. */
	unsigned int (*rights)(const void *context, const char *path);
	const void *context;

	struct git_text out;	/* needs GIT_REVIEW_ROOM(after_size) */
	char why[GIT_WHY_SIZE]; /* as a denial's rule */
};
#define GIT_REVIEW_ROOM(size) (GIT_WRITTEN_MAX(size) + 4096)

/* By the last name of PATH. */
enum git_file git_file_kind(const char *path);
/* Fills `out` and returns true, or else `why`. */
bool git_review(struct git_review *review);
/* Whether a commondir may be made at review->path. It needs no text. */
bool git_may_share(const struct git_review *review);

#endif
