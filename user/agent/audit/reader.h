/* SPDX-License-Identifier: MIT */
/* Goes through the log in the order of `seq`, a slice at a time and at its own pace. */
#ifndef SBX_AGENT_AUDIT_READER_H
#define SBX_AGENT_AUDIT_READER_H

#include "agent/audit/cursor.h"

#define READERS_PER_USER_MAX 256

struct history;
struct journal;

struct query {
	struct subject subject; /* uid 0 sees all users, and empty texts match all */
	uint64_t last;		/* how many past records come first */
	uint64_t since_us;
	bool follow;
	bool all; /* also commands and policies */
};

/* Zeroed, it is closed. */
struct reader {
	struct history *history;
	struct query query; /* `last` counts down while it looks for its start */
	struct interest interest;
	struct cursor *cursors;
	int error;
	struct reader *prev, *next;
};

/* Takes WAKE, a timer that is due whenever reader_read() has something to do. */
int reader_open(struct reader *reader, struct history *history, const struct query *query,
		struct event *wake, struct sbx_error *err);
/*
 * Does a bounded piece of work, and adds the lines that it finds to OUT, without their version.
 * Returns 1 after the last, 0 if more may come, or -errno.
 */
int reader_read(struct reader *reader, struct buffer *out);
void reader_close(struct reader *reader);

#endif
