/* SPDX-License-Identifier: MIT */
/* The settings that a sandbox may change, because they make git run nothing and write nowhere. */
#ifndef SBX_GIT_INERT_H
#define SBX_GIT_INERT_H

#include "git/config.h"

enum inertness {
	INERT_NOT,
	INERT,
	INERT_IF_REPOSITORY, /* *PATH is that of a local remote, whose hooks a push would run */
	INERT_IF_TREE,	     /* *PATH is where git would check files out */
};

enum inertness git_judge_entry(const struct git_config *entry, const char **path);

#endif
