/* SPDX-License-Identifier: MIT */
/* Turning patterns as they were written into the paths that they mean for this caller. */
#ifndef SBX_POLICY_RESOLVER_H
#define SBX_POLICY_RESOLVER_H

#include "policy/policy.h"
#include "policy/view.h"

struct resolver {
	struct policy *policy;
	struct view *view;
	struct sbx_error *err;
	const char *origin; /* as in the request */
	char *account_home;
	bool account_asked;
	int account_error; /* why it is unknown whether there is one */
	/* All that the write grants could mean. No grant follows a symlink that these cover. */
	struct pattern *writable;
	size_t writable_count;
	struct buffer judged_links; /* for each: 'y' or 'n' for writable, its path and a NUL */
	size_t pattern_bytes;
	size_t searched_names;	    /* for symlinks */
	struct buffer git_includes; /* what the repository's settings include, each with its NUL */
};

void resolver_done(struct resolver *resolver);
/* $HOME, or else the account's home. NULL if there is neither. */
const char *resolver_home(struct resolver *resolver);
const char *resolver_account_home(struct resolver *resolver);
/* Where PATH, which starts below ~, lies for a caller whose variables have moved it, or NULL. */
char *resolver_moved(struct resolver *resolver, const char *path);
/*
 * The real path of PATH, which the caller frees. NULL if PATH is NULL, or passes through a symlink
 * that a sandbox with this policy could have made.
 */
char *resolver_trusted_path(const struct resolver *resolver, const char *path);

/* Every write grant is noted before any pattern is added. */
int resolver_note_writable(struct resolver *resolver, const char *text);
int resolver_add_pattern(struct resolver *resolver, struct rule *rule, const char *text);
int resolver_add_except(struct resolver *resolver, struct rule *rule, const char *text);
/* Adds an implied rule of a KIND that denies, for an absolute PATH, by any of its spellings. */
int resolver_protect(struct resolver *resolver, enum rule_kind kind, const char *path,
		     const char *reason);

#endif
