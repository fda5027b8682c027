/* SPDX-License-Identifier: MIT */
/* What view.c remembers, and view_recheck.c compares with the present. */
#ifndef SBX_POLICY_VIEW_ENTRY_H
#define SBX_POLICY_VIEW_ENTRY_H

#include <stdatomic.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "policy/view.h"
#include "policy/watch.h"

/* What was asked of a path, beyond whether it is a symlink and where to. */
enum {
	ASKED_TYPE = 1 << 0,
	ASKED_IDENTITY = 1 << 1,
	ASKED_CONTENT = 1 << 2, /* of a file or a folder */
	ASKED_STAMP = 1 << 3,
};

struct entry {
	UT_hash_handle hh;
	struct entry *children, *sibling;
	struct view_stat stat;
	uid_t owner;
	struct timespec changed;
	atomic_bool settled; /* any later change is sure to show in `changed` */
	unsigned int asked;
	int error;	       /* why it is absent, or why its content could not be read */
	size_t limit;	       /* on its content */
	struct buffer content; /* a symlink's target, too */
	char path[];
};

struct variable {
	struct variable *next;
	char *value;
	char name[];
};

/* Replaces most lookups with a watch, for a view that is checked often. */
struct view_listener {
	atomic_flag busy;
	struct watch *watch;
	bool armed;	       /* all was current once the folders were watched */
	unsigned int checks;   /* since it was last armed */
	struct buffer unheard; /* the entries that the watch does not cover */
};

struct view {
	struct entry *entries; /* by path; the first is the root */
	struct variable *variables;
	size_t bytes;
	int error;
	struct view_listener listener;
	char *root; /* NULL until view_set_root() */
	struct buffer host_paths;
};

/* Whether any later change is sure to show in the change time. */
bool entry_is_settled(const struct stat *st);
bool entry_content_is_current(const struct entry *entry);

#endif
