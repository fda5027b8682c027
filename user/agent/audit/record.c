// SPDX-License-Identifier: MIT
#include "agent/audit/record.h"

#include <limits.h>
#include <string.h>
#include <time.h>

#include "base/system.h"
#include "base/text.h"

/* Sizes after escaping. A line has at most two long texts. */
#define LONG_TEXT_MAX (22U << 10)
#define SHORT_TEXT_MAX 512
#define HASH_SIZE 64
/* The end of the year 9999, after which a time would be longer. */
#define TIME_MAX_US 253402300799999999ULL

#define SEQ_KEY RECORD_LEAD "\"seq\":"
#define TIME_KEY ",\"time\":\""
#define SANDBOX_KEY ",\"sandbox\":"
#define POLICY_KEY ",\"policy\":"
#define OP_KEY ",\"op\":"
#define COUNT_KEY ",\"count\":"
#define LOST_OP OP_KEY "\"lost\""
#define SIZE_OF(literal) (sizeof(literal) - 1)

/* printf() would take most of a record's time. */
static void add_digits(struct buffer *out, const char *lead, uint64_t number, int least)
{
	char digits[20];
	char *at = digits + sizeof(digits);

	do {
		*--at = (char)('0' + number % 10);
		number /= 10;
	} while (--least > 0 || number);
	buffer_add_text(out, lead);
	buffer_add(out, at, digits + sizeof(digits) - at);
}

static void add_number(struct buffer *out, const char *key, uint64_t number)
{
	add_digits(out, key, number, 1);
}

static void add_time(struct buffer *out, const char *lead, uint64_t time_us)
{
	uint64_t bounded_us = time_us < TIME_MAX_US ? time_us : TIME_MAX_US;
	time_t seconds = (time_t)(bounded_us / 1000000);
	struct tm tm;

	gmtime_r(&seconds, &tm);
	add_digits(out, lead, tm.tm_year + 1900U, 4);
	add_digits(out, "-", tm.tm_mon + 1U, 2);
	add_digits(out, "-", tm.tm_mday, 2);
	add_digits(out, "T", tm.tm_hour, 2);
	add_digits(out, ":", tm.tm_min, 2);
	add_digits(out, ":", tm.tm_sec, 2);
	add_digits(out, ".", bounded_us % 1000000, 6);
	buffer_add_text(out, "Z");
}

/* Writes about LIMIT bytes at most, and valid JSON whatever TEXT holds. */
static void add_string(struct buffer *out, const char *key, const char *text, size_t limit)
{
	const char *end = text + strnlen(text, limit);
	char *start, *at;

	buffer_add_text(out, key);
	at = start = buffer_reserve(out, 6 * (end - text) + 2);
	if (!start)
		return;
	*at++ = '"';
	while (text < end && (size_t)(at - start) < limit) {
		size_t size = *text & 0x80 ? utf8_char_size(text, end - text) : *text >= ' ';

		if (*text == '"' || *text == '\\')
			*at++ = '\\';
		if (size == 1)
			*at++ = *text;
		else
			at = size ? mempcpy(at, text, size) : mempcpy(at, "\\ufffd", 6);
		text += size ?: 1;
	}
	*at++ = '"';
	buffer_resize(out, at - out->data);
}

static void add_raw_string(struct buffer *out, const char *key, const char *text, size_t size)
{
	auto_buffer struct buffer escaped = { 0 };

	text_escape(&escaped, text, size);
	add_string(out, key, escaped.data ?: "", LONG_TEXT_MAX);
	out->failed |= escaped.failed;
}

void record_who(struct buffer *out, const struct subject *subject)
{
	add_string(out, SANDBOX_KEY, subject->sandbox, SHORT_TEXT_MAX);
	add_string(out, POLICY_KEY, subject->policy, SHORT_TEXT_MAX);
	add_number(out, ",\"uid\":", subject->uid);
	if (subject->policy_is_roots)
		buffer_add_text(out, ",\"policy_owner\":\"root\"");
}

static void add_stamp(struct buffer *out, uint64_t seq, uint64_t time_us)
{
	add_number(out, SEQ_KEY, seq);
	add_time(out, TIME_KEY, time_us);
	buffer_add_text(out, "\"");
}

static void add_head(struct buffer *out, uint64_t seq, uint64_t time_us,
		     const struct subject *subject, const char *op)
{
	add_stamp(out, seq, time_us);
	record_who(out, subject);
	add_string(out, OP_KEY, op, SHORT_TEXT_MAX);
}

static void add_count(struct buffer *out, const char *key, uint64_t count)
{
	add_number(out, key, count);
	buffer_add_text(out, "}\n");
}

void record_denial(struct buffer *out, const struct subject *subject, const struct denial *denial)
{
	add_head(out, denial->seq, denial->time_us, subject, denial->op ?: "lost");
	if (denial->op) {
		add_number(out, ",\"pid\":", denial->pid);
		add_string(out, ",\"comm\":", denial->comm, SHORT_TEXT_MAX);
		add_string(out, ",\"target\":", denial->target, LONG_TEXT_MAX);
		add_string(out, ",\"rule\":", denial->rule, LONG_TEXT_MAX);
		buffer_add_text(out, denial->allowed ? ",\"verdict\":\"would_deny\""
						     : ",\"verdict\":\"deny\"");
	}
	add_count(out, COUNT_KEY, denial->count);
}

/* Returns whether all of it had room. Each word takes one byte more, as it does in memory. */
static bool add_words(struct buffer *out, const char *const *words)
{
	size_t room = RECORD_ARGV_MAX;

	for (size_t i = 0; words && words[i]; i++) {
		size_t size = strnlen(words[i], room);

		if (room)
			add_raw_string(out, i ? "," : "", words[i],
				       size < room ? size : utf8_cut(words[i], room - 1));
		if (size == room)
			return false;
		room -= size + 1;
	}
	return true;
}

static void add_bounded(struct buffer *out, const char *key, const char *text, size_t limit)
{
	add_raw_string(out, key, text ?: "", strnlen(text ?: "", limit));
}

/* The client has checked them. What does not fit all the same is left out. */
static void add_labels(struct buffer *out, const char *const *labels)
{
	const size_t start = out->size;

	for (; labels && *labels; labels++) {
		const size_t before = out->size, key = strcspn(*labels, "=");

		add_raw_string(out, before == start ? ",\"labels\":{" : ",", *labels, key);
		add_bounded(out, ":", *labels + key + !!(*labels)[key], SBX_LABELS_MAX);
		if (!out->failed && out->size - start > 3 * (size_t)SBX_LABELS_MAX) {
			buffer_resize(out, before);
			break;
		}
	}
	if (out->size > start)
		buffer_add_text(out, "}");
}

void record_start(struct buffer *out, uint64_t seq, const struct subject *subject,
		  const struct command_start *start)
{
	const char *cwd = start->cwd ?: "";

	add_head(out, seq, start->time_us, subject, "start");
	add_number(out, ",\"command\":", start->command);
	if (start->policy_hash)
		add_bounded(out, ",\"policy_hash\":", start->policy_hash, HASH_SIZE);
	add_labels(out, start->labels);
	add_raw_string(out, ",\"cwd\":", cwd, strnlen(cwd, PATH_MAX));
	buffer_add_text(out, ",\"argv\":[");
	if (add_words(out, start->argv) && !start->cut)
		buffer_add_text(out, "]}\n");
	else
		buffer_add_text(out, "],\"argv_cut\":true}\n");
}

void record_end(struct buffer *out, uint64_t seq, const struct subject *subject,
		const struct command_end *end)
{
	add_head(out, seq, end->time_us, subject, "end");
	add_number(out, ",\"command\":", end->command);
	add_number(out, ",\"exit_code\":", end->exit_code);
	if (end->signal)
		add_number(out, ",\"signal\":", end->signal);
	else
		buffer_add_text(out, ",\"signal\":null");
	add_number(out, ",\"elapsed_ms\":", end->elapsed_us / 1000);
	add_digits(out, ".", end->elapsed_us % 1000, 3);
	buffer_add_text(out, "}\n");
}

void record_traffic(struct buffer *out, uint64_t seq, const struct subject *subject,
		    const struct traffic_record *traffic)
{
	add_head(out, seq, traffic->time_us, subject, "connected");
	add_bounded(out, ",\"target\":", traffic->target, SHORT_TEXT_MAX);
	add_number(out, ",\"connections\":", traffic->connections);
	add_number(out, ",\"sent\":", traffic->sent);
	add_number(out, ",\"received\":", traffic->received);
	buffer_add_text(out, "}\n");
}

void record_answer(struct buffer *out, uint64_t seq, const struct subject *subject,
		   const struct answer_record *answer)
{
	add_head(out, seq, answer->time_us, subject, "answer");
	add_bounded(out, ",\"about\":", answer->op, SHORT_TEXT_MAX);
	add_bounded(out, ",\"target\":", answer->target, PATH_MAX);
	add_bounded(out, ",\"answer\":", answer->answer, SHORT_TEXT_MAX);
	buffer_add_text(out, "}\n");
}

void record_policy(struct buffer *out, uint64_t seq, const struct policy_change *change)
{
	struct subject subject = { .uid = change->uid };

	snprintf(subject.policy, sizeof(subject.policy), "%s", change->name ?: "");
	add_head(out, seq, change->time_us, &subject,
		 change->removed ? "policy_remove" : "policy_load");
	if (!change->removed) {
		add_number(out, ",\"size\":", change->size);
		buffer_add_text(out, change->live ? ",\"live\":true" : ",\"live\":false");
	}
	buffer_add_text(out, "}\n");
}

void record_loss(struct buffer *out, uint64_t seq, const char *who, uint64_t count)
{
	add_stamp(out, seq, clock_wall_us());
	buffer_add_text(out, who);
	add_count(out, LOST_OP COUNT_KEY, count);
}

void record_repeat(struct buffer *out, uint64_t seq, const char *body, uint64_t count)
{
	add_stamp(out, seq, clock_wall_us());
	add_count(out, body, count);
}

static bool is_digit(char character)
{
	return character >= '0' && character <= '9';
}

/* The line's newline stops this. Returns NULL for no number, or an absurd one. */
static const char *scan_number(const char *text, uint64_t *number)
{
	const char *at = text;

	for (*number = 0; is_digit(*at) && at - text < 18; at++)
		*number = *number * 10 + (*at - '0');
	return at == text || is_digit(*at) ? NULL : at;
}

static bool scan_count(struct record *record)
{
	const char *digits = record->text + record->size - SIZE_OF("}\n");

	while (is_digit(digits[-1]))
		digits--;
	record->count = 1;
	if (memcmp(digits - SIZE_OF(COUNT_KEY), COUNT_KEY, SIZE_OF(COUNT_KEY)) != 0)
		return true;
	record->count_at = digits - record->text;
	return scan_number(digits, &record->count) && record->count;
}

/* No text can pass for a key, because a quote in it has a backslash before it. */
bool record_scan(struct record *record, const char *text, size_t size)
{
	const char *end = text + size;
	const char *at;

	*record = (struct record){ text, size };
	if (size < SIZE_OF(SEQ_KEY "1}\n") || memcmp(text, SEQ_KEY, SIZE_OF(SEQ_KEY)) != 0 ||
	    memcmp(end - 2, "}\n", 2) != 0)
		return false;
	at = scan_number(text + SIZE_OF(SEQ_KEY), &record->seq);
	if (!at || (size_t)(end - at) <= SIZE_OF(TIME_KEY) + RECORD_TIME_SIZE ||
	    memcmp(at, TIME_KEY, SIZE_OF(TIME_KEY)) != 0)
		return false;
	record->time = at + SIZE_OF(TIME_KEY);
	record->who = record->time + RECORD_TIME_SIZE + 1;
	at = memmem(record->who, end - record->who, OP_KEY, SIZE_OF(OP_KEY));
	if (!at)
		return false;
	record->who_size = at - record->who;
	return scan_count(record);
}

bool record_next(const struct buffer *lines, size_t *at, struct record *record)
{
	const char *text = *at < lines->size ? lines->data + *at : NULL;
	const char *newline = text ? memchr(text, '\n', lines->size - *at) : NULL;

	if (!newline)
		return false;
	*at = newline + 1 - lines->data;
	return record_scan(record, text, newline + 1 - text);
}

size_t record_body_size(const struct record *record)
{
	return record->text + record->count_at - record->who;
}

bool record_is_loss(const struct record *record)
{
	return !strncmp(record->who + record->who_size, LOST_OP, SIZE_OF(LOST_OP));
}

uint64_t record_merge(struct buffer *lines, size_t last_at, const struct record *next)
{
	struct record last;
	size_t size;

	if (!next->count_at || last_at >= lines->size || !buffer_reserve(lines, 32) ||
	    !record_scan(&last, lines->data + last_at, lines->size - last_at) || !last.count_at)
		return 0;
	size = record_body_size(&last);
	if (size != record_body_size(next) || memcmp(last.who, next->who, size) != 0)
		return 0;
	buffer_resize(lines, last_at + last.count_at);
	add_count(lines, "", last.count + next->count);
	return last.seq;
}

int record_filter_init(struct record_filter *filter, const struct subject *subject,
		       uint64_t since_us)
{
	*filter = (struct record_filter){ .since_us = since_us };
	if (subject->sandbox[0])
		add_string(&filter->sandbox, SANDBOX_KEY, subject->sandbox, SHORT_TEXT_MAX);
	if (subject->policy[0])
		add_string(&filter->policy, POLICY_KEY, subject->policy, SHORT_TEXT_MAX);
	if (since_us)
		add_time(&filter->since, "", since_us);
	return filter->sandbox.failed || filter->policy.failed || filter->since.failed ? -ENOMEM
										       : 0;
}

void record_filter_done(struct record_filter *filter)
{
	buffer_done(&filter->sandbox);
	buffer_done(&filter->policy);
	buffer_done(&filter->since);
}

static bool has_field(const struct record *record, const struct buffer *field)
{
	return !field->size || memmem(record->who, record->who_size, field->data, field->size);
}

bool record_matches(const struct record *record, const struct record_filter *filter)
{
	return has_field(record, &filter->sandbox) && has_field(record, &filter->policy) &&
	       (!filter->since_us ||
		memcmp(record->time, filter->since.data, RECORD_TIME_SIZE) >= 0);
}
