/* SPDX-License-Identifier: MIT */
/*
 * The steps that write to the real folder. Each new entry is first made under a temporary name
 * beside its place, a new folder with all that it holds, and is then exchanged with what is there.
 * Nothing is removed until all are exchanged, so until then all can be rolled back.
 */
#ifndef SBX_WORKSPACE_OVERLAY_APPLY_STEPS_H
#define SBX_WORKSPACE_OVERLAY_APPLY_STEPS_H

#include "workspace/overlay/journal.h"

/* With more changes, syncing the whole file system once is quicker than syncing each. */
#define SYNC_EACH_MAX 64

struct apply {
	struct dir_cursor base;
	struct dir_cursor upper;
	struct changes *changes;
	struct records journal; /* ends with a pending record for each change */
	bool links;		/* to the overlay's files, for want of room to copy them */
	struct sbx_error *err;
};

/* apply_stage.c. Adds the pending records. */
int apply_plan(struct apply *apply);
/* Makes the new entries, and notes in their records what they are. */
int apply_stage(struct apply *apply);

/* apply_swap.c. Each marks as conflicts the paths that changed since they were listed. */
int apply_verify(struct apply *apply);
/* Returns once the new names are on disk, and what had them is known to be unchanged. */
int apply_swap(struct apply *apply);

/*
 * apply_clean.c. Takes JOURNAL's steps back or, if it is COMMITTED, completes them. KEPT gets the
 * name of a file that had to stay beside its place, or nothing.
 */
int apply_clean(int base_fd, const struct records *journal, bool committed, struct buffer *kept,
		struct sbx_error *err);

/* What the three share, in apply_names.c. */
struct temporary {
	char name[40];
};
struct temporary temporary_of(const struct records *journal, const struct record *record);
/* Where PATH lies while TOP, at or above it, has its temporary name. */
struct moved {
	char path[PATH_MAX + sizeof(struct temporary)];
};
void apply_locate(const struct records *journal, const struct record *top, const char *path,
		  struct moved *out);
struct record *apply_record(const struct apply *apply, size_t index);
bool apply_is_below(const char *path, const char *folder);
int apply_fail(const struct apply *apply, int ret, size_t index);
/* Returns the folder that holds PATH, which its owner may write until the cursor leaves it. */
int apply_seek(struct dir_cursor *base, const char *path, const char **name);
int apply_rename(int fd, const char *from, const char *to); /* to a free name */
int apply_exchange(int fd, const char *temporary, const char *name);
/* Completes or undoes an exchange that took several steps. */
int apply_mend_exchange(int fd, const char *temporary, const char *name);
/* Returns how many entries lie below the folder PATH, or -errno. */
long apply_count(struct dir_cursor *base, const char *path);

static inline int result_or_errno(int result)
{
	return result < 0 ? -errno : 0;
}

#endif
