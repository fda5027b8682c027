/* SPDX-License-Identifier: MIT */
/* The latest denials, and readers who go through them at their own pace. Zeroed, it is empty. */
#ifndef SBX_AUDIT_HISTORY_H
#define SBX_AUDIT_HISTORY_H

#include "audit/denial.h"

#define HISTORY_RECORDS 16384

struct record {
	struct subject subject;
	struct denial *denial;
};

struct history {
	struct record *records; /* a ring, by sequence number */
	uint64_t first;		/* the first sequence number is 1, so these are one less */
	uint64_t end;
	uint64_t read_to; /* no reader has seen a record from here on, so the last may still grow */
	size_t bytes;
	struct reader *readers;
};

/* A reader that falls behind the ring is told how many denials it missed, by sandbox. */
struct reader {
	struct history *history;
	uid_t uid;	       /* 0 sees all */
	struct subject filter; /* empty texts match all */
	uint64_t next_record;
	uint64_t stop;
	struct gap *gaps;
	size_t gap_count;
	struct reader *prev, *next;
};

/* Sets DENIAL's sequence number. Fails only for want of memory. */
int history_add(struct history *history, const struct subject *subject, struct denial *denial);
void history_done(struct history *history);

/* READER has its uid and filter set. It starts LAST matching records before the present. */
void reader_open(struct reader *reader, struct history *history, uint64_t last, bool follow);
/* The next record, which the caller owns, or NULL if there is none for now. */
struct json_object *reader_next(struct reader *reader);
bool reader_is_done(const struct reader *reader);
void reader_close(struct reader *reader);

#endif
