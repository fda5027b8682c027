/* SPDX-License-Identifier: MIT */
/*
 * A reader's position in one series. It starts at the end, and counts for each file the records
 * that it is to show: those that it steps back over, and those that are written while it follows.
 * So it knows exactly what it has lost when a file goes, and holds neither a file nor a record.
 */
#ifndef SBX_AGENT_AUDIT_CURSOR_H
#define SBX_AGENT_AUDIT_CURSOR_H

#include <event2/event.h>

#include "agent/audit/series.h"

/* What a reader's cursors share. */
struct interest {
	struct record_filter filter;
	bool follow;
	struct event *wake; /* a timer, which is made due when there is more to read */
};

struct cursor {
	struct series *series;
	const struct interest *interest;
	uint64_t index, at;
	uint64_t head; /* the number of the record that cursor_look() found, or 0 */
	uint64_t lost;
	struct cursor *prev, *next; /* in the series */
	struct cursor *sibling;	    /* of the same reader */
	uint64_t due[];		    /* by segment */
};

struct cursor *cursor_new(struct series *series, const struct interest *interest);
void cursor_free(struct cursor *cursor);

/*
 * Moves up to the next record to show or, with BACK, the previous one that matches. Returns 1, 0 if
 * there is none, or -EAGAIN once it has passed *BUDGET bytes.
 */
int cursor_look(struct cursor *cursor, bool back, long *budget, struct record *record);
/* Steps over the record that it has just found. */
void cursor_step(struct cursor *cursor, bool back, const struct record *record);

/* After each series_append(). LINES is NULL if that failed. */
void cursors_update(struct series *series, const struct buffer *lines);
/* After each series_advance(). */
void cursors_catch_up(struct series *series, uint64_t at);
void interest_wake(const struct interest *interest);

#endif
