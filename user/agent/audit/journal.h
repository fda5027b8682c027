/* SPDX-License-Identifier: MIT */
/* One user's part of the log: what waits to be written, what could not be, and the counts. */
#ifndef SBX_AGENT_AUDIT_JOURNAL_H
#define SBX_AGENT_AUDIT_JOURNAL_H

#include "agent/audit/series.h"

#define JOURNAL_SHARES 64

#define JOURNAL_OPS (SBX_OP_OTHER + 1)

/* Since the agent started. All are uint64_t. */
struct audit_counts {
	uint64_t denials[JOURNAL_OPS][2]; /* by op, and by whether audit mode allowed them */
	uint64_t started, ended;
	uint64_t lost_unreported, lost_flood, lost_unwritten;
	uint64_t write_errors;
};

/* A count of records that were not written, by the text that they share. Logged later as one. */
struct arrear {
	uint64_t count;
	struct arrear *next;
	char text[];
};

struct outbox {
	struct series series;
	struct buffer lines;
	size_t last_at;
	struct arrear *repeats; /* by body: the fastest floods are loops over a few denials */
	struct arrear *losses;	/* by `who` */
	uint64_t other_losses;	/* of more sandboxes than the list may have */
	int error;		/* of the last write */
};

/* How much one sandbox has written. */
struct share {
	char sandbox[SBX_ID_LENGTH + 1];
	uint64_t bytes; /* to the newest file of denials */
	uint64_t flood_bytes, flood_second;
};

struct journal {
	uid_t uid;
	struct outbox boxes[SERIES_KINDS];
	struct share shares[JOURNAL_SHARES];
	struct audit_counts counts;
	struct journal *next;
};

struct journal *journal_new(const struct series_home *home, uid_t uid);
void journal_free(struct journal *journal);

/* Both return the number under which RECORD is kept. */
uint64_t journal_add(struct journal *journal, enum series_kind kind, const struct record *record);
uint64_t journal_add_denial(struct journal *journal, const char *sandbox,
			    const struct record *record);
/* Takes in what other agents have written. Needs series_lock(); KNOWN is for series_advance(). */
void outbox_catch_up(struct outbox *box, uint64_t known);
void journal_flush(struct journal *journal);
/* Writes the arrears, numbered after *SEQ. Returns whether any are left for a later try. */
bool journal_settle(struct journal *journal, uint64_t *seq);
/* Adds a record for each of BOX's arrears. SEQ rises by STEP for each. */
void outbox_list_arrears(const struct outbox *box, struct buffer *out, uint64_t *seq, int step);

#endif
