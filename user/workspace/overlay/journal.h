/* SPDX-License-Identifier: MIT */
/*
 * What a layer knows of the real folder. Its "baseline" has the start time, and a record for each
 * path on which the two agreed at the last apply. Its "journal" exists while an apply is under way,
 * and holds the records that will be true once their steps are done. It is renamed once the apply
 * can no longer be taken back.
 */
#ifndef SBX_WORKSPACE_OVERLAY_JOURNAL_H
#define SBX_WORKSPACE_OVERLAY_JOURNAL_H

#include "workspace/overlay/changes.h"
#include "workspace/tree_entry.h"

#define JOURNAL_VERSION 1
#define BASELINE_FILE "baseline"
#define JOURNAL_FILE "journal"
#define COMMITTED_FILE "journal.committed"

enum record_flag {
	RECORD_OPAQUE = 1 << 0,	     /* what the folder hides was deleted; more is another's work */
	RECORD_OPAQUE_NEXT = 1 << 1, /* the same, once this apply is complete */
	RECORD_PENDING = 1 << 2,     /* true only if the real folder has `base` */
	RECORD_STAGED = 1 << 3,	     /* has a temporary name in the real folder */
	RECORD_VACANT = 1 << 4,	     /* only read: the name was freed before it took its place */
	RECORD_NARROW = 1 << 5,	     /* a folder that may be opened up for its owner */
	RECORD_RESTAMP = 1 << 6,     /* a folder whose latest ctime is this apply's doing */
	RECORD_ADDS = 1 << 7,	     /* takes a name that is free */
	RECORD_DISPLACES = 1 << 8,   /* what has its name goes to the temporary one */
	RECORD_DISPLACED = 1 << 9,   /* such a file, whose ctime is new if it was put back */
	RECORD_SETS_MODE = 1 << 10,  /* of a folder that stays */
};

struct record {
	struct stamp base;
	struct stamp upper;
	uint32_t flags;
	uint32_t number; /* its place among those added */
	char *path;
};

struct records {
	int64_t start_ns;
	uint64_t token; /* makes temporary names unique */
	struct record *items;
	size_t count;
};

struct stamp stamp_from(const struct statx *st);
/* What the real folder has at PATH. It is absent also if the way there is no folder. */
int stamp_look(struct dir_cursor *base, const char *path, struct stamp *stamp);
/* Folders need only be the same folder. A ctime of zero in WAS matches any. */
bool stamp_matches(const struct stamp *was, const struct stamp *now);
int64_t time_ns(struct statx_timestamp time);

/* Copies RECORD's path. */
int records_add(struct records *records, const struct record *record);
/* Sorts them for the next two, and keeps the last that was added for each path. */
void records_sort(struct records *records);
const struct record *records_find(const struct records *records, const char *path);
/* Adds the names that the real FOLDER, which may be "", was known to hold. */
void records_names(const struct records *records, const char *folder, struct buffer *names);
void records_done(struct records *records);
#define auto_records auto_cleanup(records_done)

/* Both take one of the three files. An absent file is -ENOENT. */
int journal_read(int layer_fd, const char *file, struct records *out, struct sbx_error *err);
int journal_write(int layer_fd, const char *file, const struct records *records,
		  struct sbx_error *err);
/* Adds to KNOWN those of JOURNAL's records that are true, and sorts it. */
int journal_fold(int base_fd, const struct records *journal, struct records *known,
		 struct sbx_error *err);
/* The baseline, with the journal folded in if there is one. */
int journal_load(const struct overlay_folders *folders, struct records *known,
		 struct sbx_error *err);
/* Returns the time, once all that changes from now on is sure to get a later one. */
int64_t journal_pass_time(int layer_fd);

#endif
