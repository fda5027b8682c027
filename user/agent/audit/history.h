/* SPDX-License-Identifier: MIT */
/* The audit log. Adding to it never fails: what cannot be kept is counted as lost. */
#ifndef SBX_AGENT_AUDIT_HISTORY_H
#define SBX_AGENT_AUDIT_HISTORY_H

#include "agent/audit/journal.h"
#include "agent/audit/reader.h"
#include "base/jsonc.h"

struct history {
	struct series_home home;
	uint64_t end; /* the last sequence number */
	struct journal *journals;
	struct reader *readers;
	struct buffer line;
	struct event *commit, *timer;
	bool has_denials; /* that wait to be written */
	bool failing;	  /* its last message on stderr was a failure */
	uint64_t quiet_until_us;
};

/* The keys of the config file's "audit". */
extern const struct jsonc_field history_fields[];

/*
 * Opens the log in the folder STATE_FD, which it does not take, or with -1 in memory. SETTINGS has
 * passed history_fields, or is NULL. Fails only for want of memory or descriptors.
 */
int history_open(struct history *history, int state_fd, struct event_base *loop,
		 struct json_object *settings, struct sbx_error *err);
/* Writes what waits. Readers must be closed by now. Does nothing to a zeroed history. */
void history_done(struct history *history);

/* Sets DENIAL's sequence number. It is written by history_commit(), or in this turn of the loop. */
void history_add(struct history *history, const struct subject *subject, struct denial *denial);
/* Call it before a client gets to see a denial. It costs nothing if none waits. */
void history_commit(struct history *history);

/* These are written within a tenth of a second. */
void history_add_start(struct history *history, const struct subject *subject,
		       const struct command_start *start);
void history_add_end(struct history *history, const struct subject *subject,
		     const struct command_end *end);
/* This is written at once. */
void history_add_traffic(struct history *history, const struct subject *subject,
			 const struct traffic_record *traffic);
void history_add_answer(struct history *history, const struct subject *subject,
			const struct answer_record *answer);
void history_add_policy(struct history *history, const struct policy_change *change);

/* Writes all records that wait. With ARREARS, also the summaries of floods and losses. */
void history_flush(struct history *history, bool arrears);
/*
 * Schedules history_flush() within a tenth of a second and, while a reader follows,
 * history_catch_up().
 */
void history_flush_soon(struct history *history);
/* Takes in what other agents have written to the folder. */
void history_catch_up(struct history *history);
/* Finds or makes the user's journal. Returns NULL if memory is short. */
struct journal *history_journal(struct history *history, uid_t uid);
/* Adds JOURNAL to what READER reads, if it may see that user's records. */
void history_attach(struct reader *reader, struct journal *journal);
/* A user's counts or, for root, the sum of everyone's. */
struct audit_counts history_counts(const struct history *history, uid_t uid);

#endif
