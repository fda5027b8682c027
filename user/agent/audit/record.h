/* SPDX-License-Identifier: MIT */
/*
 * The log's lines. Each is one JSON object with its fields in a fixed order, so that the agent can
 * write, merge and filter them without a JSON parser.
 */
#ifndef SBX_AGENT_AUDIT_RECORD_H
#define SBX_AGENT_AUDIT_RECORD_H

#include "base/buffer.h"
#include "rules/denial.h"

/* How every line starts. Clients get it without the version. */
#define RECORD_LEAD "{\"v\":1,"
/* Above the longest line, with every byte of a path and a rule escaped. */
#define RECORD_MAX (48U << 10)
#define RECORD_ARGV_MAX 4096

/* Texts here are raw, and may be NULL. */
struct command_start {
	uint64_t time_us;
	uint64_t command;	 /* its number in the sandbox */
	const char *const *argv; /* null-terminated */
	bool cut;		 /* ARGV is only the beginning */
	const char *cwd;
	const char *policy_hash;
	const char *const *labels; /* null-terminated KEY=VALUE */
};

struct traffic_record {
	uint64_t time_us;
	const char *target;
	uint64_t connections, sent, received;
};

struct answer_record {
	uint64_t time_us;
	const char *op, *target, *answer;
};

struct command_end {
	uint64_t time_us;
	uint64_t command;
	uint64_t elapsed_us;
	unsigned int exit_code;
	unsigned int signal; /* or 0 */
};

struct policy_change {
	uint64_t time_us;
	uid_t uid;
	const char *name;
	bool removed; /* then the rest does not count */
	bool live;
	uint64_t size;
};

/* Each adds a line to OUT. */
void record_denial(struct buffer *out, const struct subject *subject, const struct denial *denial);
void record_start(struct buffer *out, uint64_t seq, const struct subject *subject,
		  const struct command_start *start);
void record_end(struct buffer *out, uint64_t seq, const struct subject *subject,
		const struct command_end *end);
void record_traffic(struct buffer *out, uint64_t seq, const struct subject *subject,
		    const struct traffic_record *traffic);
void record_answer(struct buffer *out, uint64_t seq, const struct subject *subject,
		   const struct answer_record *answer);
void record_policy(struct buffer *out, uint64_t seq, const struct policy_change *change);
/* WHO is a record's, or from record_who(). */
void record_loss(struct buffer *out, uint64_t seq, const char *who, uint64_t count);
/* BODY is a record's, as record_body_size() measures it. */
void record_repeat(struct buffer *out, uint64_t seq, const char *body, uint64_t count);
/* Adds the fields that say whose record it is. */
void record_who(struct buffer *out, const struct subject *subject);

/* A view of one line. */
struct record {
	const char *text;
	size_t size; /* with the newline */
	uint64_t seq;
	uint64_t count;
	const char *time;
	const char *who; /* the sandbox, policy and uid */
	size_t who_size;
	size_t count_at; /* where the count's digits start, or 0 if it has none */
};

/* Sets `text` and `size` in any case. Returns whether the line has the shape of a record. */
bool record_scan(struct record *record, const char *text, size_t size);
/* Scans the record at *AT in LINES, and moves past it. Returns false at their end. */
bool record_next(const struct buffer *lines, size_t *at, struct record *record);
/* From `who` up to `count_at`: what a record has in common with its repeats. */
size_t record_body_size(const struct record *record);
bool record_is_loss(const struct record *record);
/*
 * If NEXT differs from the last of LINES, which starts at LAST_AT, only in number, time and count,
 * adds its count to that one and returns that one's number. Otherwise returns 0.
 */
uint64_t record_merge(struct buffer *lines, size_t last_at, const struct record *next);

/* Zeroed, it matches everything. */
struct record_filter {
	struct buffer sandbox, policy, since; /* as they appear in a line */
	uint64_t since_us;
};

/* Empty texts match all. */
int record_filter_init(struct record_filter *filter, const struct subject *subject,
		       uint64_t since_us);
void record_filter_done(struct record_filter *filter);
bool record_matches(const struct record *record, const struct record_filter *filter);

#endif
