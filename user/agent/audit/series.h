/* SPDX-License-Identifier: MIT */
/*
 * One user's lines of one kind: numbered files, of which the newest grows and the oldest is
 * deleted.
 */
#ifndef SBX_AGENT_AUDIT_SERIES_H
#define SBX_AGENT_AUDIT_SERIES_H

#include "agent/audit/record.h"

#define SERIES_FOLDER "audit"

/* Each rotates by itself, so that none can push out another's records. */
enum series_kind {
	SERIES_DENIALS,
	SERIES_FLOODS, /* denials past a sandbox's share */
	SERIES_COMMANDS,
	SERIES_POLICIES,
	SERIES_KINDS,
};

struct series_home {
	int state_fd; /* open for reading; or -1, for files in memory */
	uint64_t max_size;
	uint64_t keep; /* files, with the one that grows */
};

struct segment {
	uint64_t number;
	uint64_t size;
	uint64_t written_us; /* no record in it is much later */
	int fd;		     /* on disk, only the newest stays open */
};

struct series {
	const struct series_home *home;
	uid_t uid;
	enum series_kind kind;
	/* A ring of `keep`. Indexes start at 0 with each agent, unlike file numbers. */
	struct segment *segments;
	uint64_t first, end;
	/* The piece that was read last, which all readers share. */
	struct buffer window;
	uint64_t window_index, window_at;
	struct cursor *cursors;
};

int series_init(struct series *series, const struct series_home *home, uid_t uid,
		enum series_kind kind);
void series_done(struct series *series);
struct segment *series_segment(const struct series *series, uint64_t index);

/* Whether NAME is that of a file in the folder, and of which. */
bool series_parse_name(const char *name, uid_t *uid, enum series_kind *kind, uint64_t *number);
/*
 * Agents that share a folder take turns. series_advance(), series_mend() and series_append() need
 * the lock.
 */
int series_lock(const struct series_home *home);
void series_unlock(const struct series_home *home);
/*
 * Takes over one piece that another agent wrote, which starts at *AT in the newest file, or returns
 * false. KNOWN is the number of a file that has been seen in the folder, or 0.
 */
bool series_advance(struct series *series, uint64_t known, uint64_t *at);
/* Cuts off a torn last line, and says whether there was one. */
bool series_mend(struct series *series);
/* Writes all of LINES to one file, or nothing. */
int series_append(struct series *series, const struct buffer *lines);

/* Raises *SEQ to the last record's. */
void series_find_end(struct series *series, uint64_t *seq);
/*
 * Scans the line that starts at AT or, with BACK, that ends there. Returns 1 for a record, and 0
 * for `size` bytes of something else. RECORD is valid until the next call.
 */
int series_read(struct series *series, uint64_t index, uint64_t at, bool back,
		struct record *record);

#endif
