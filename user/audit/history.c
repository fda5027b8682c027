// SPDX-License-Identifier: MIT
#include "audit/history.h"

#include <string.h>
#include <utlist.h>

#include "base/cleanup.h"

#define HISTORY_BYTES_MAX (16U << 20)
/* Past this many sandboxes, a reader's further losses are counted without one. */
#define GAPS_MAX 256

struct gap {
	struct subject subject;
	struct denial lost;
	struct gap *prev, *next;
};

static struct record *record_at(const struct history *history, uint64_t position)
{
	return &history->records[position % HISTORY_RECORDS];
}

static bool matches(const struct reader *reader, const struct subject *subject)
{
	const struct subject *filter = &reader->filter;

	return (!reader->uid || reader->uid == subject->uid) &&
	       (!filter->sandbox[0] || !strcmp(filter->sandbox, subject->sandbox)) &&
	       (!filter->policy[0] || !strcmp(filter->policy, subject->policy));
}

static void note_gap(struct reader *reader, const struct record *record)
{
	struct gap *gap;

	DL_FOREACH(reader->gaps, gap)
		if (!gap->subject.sandbox[0] ||
		    !strcmp(gap->subject.sandbox, record->subject.sandbox))
			break;
	if (!gap && (gap = calloc(1, sizeof(*gap)))) {
		gap->subject = ++reader->gap_count < GAPS_MAX
				       ? record->subject
				       : (struct subject){ .uid = reader->uid };
		DL_APPEND(reader->gaps, gap);
	}
	if (!gap)
		return;
	gap->lost.seq = record->denial->seq;
	gap->lost.time_us = record->denial->time_us;
	gap->lost.count += record->denial->count;
}

static void drop_first(struct history *history)
{
	struct record *record = record_at(history, history->first);
	struct reader *reader;

	DL_FOREACH(history->readers, reader) {
		if (reader->next_record != history->first)
			continue;
		if (reader->next_record < reader->stop && matches(reader, &record->subject))
			note_gap(reader, record);
		reader->next_record++;
	}
	history->bytes -= denial_size(record->denial);
	free(take_ptr(&record->denial));
	history->first++;
}

static bool merge_into_last(struct history *history, const struct subject *subject,
			    struct denial *denial)
{
	struct record *last;

	if (history->end <= history->read_to || history->end == history->first)
		return false;
	last = record_at(history, history->end - 1);
	if (last->denial->pid != denial->pid ||
	    strcmp(last->subject.sandbox, subject->sandbox) != 0 ||
	    !denial_repeats(last->denial, denial))
		return false;
	last->denial->count += denial->count;
	denial->seq = last->denial->seq;
	return true;
}

int history_add(struct history *history, const struct subject *subject, struct denial *denial)
{
	struct denial *copy;

	if (merge_into_last(history, subject, denial))
		return 0;
	if (!history->records)
		history->records = calloc(HISTORY_RECORDS, sizeof(*history->records));
	denial->seq = history->end + 1;
	copy = history->records ? denial_copy(denial) : NULL;
	if (!copy)
		return -ENOMEM;
	while (history->end - history->first == HISTORY_RECORDS ||
	       history->bytes > HISTORY_BYTES_MAX)
		drop_first(history);
	*record_at(history, history->end++) = (struct record){ *subject, copy };
	history->bytes += denial_size(copy);
	return 0;
}

void history_done(struct history *history)
{
	while (history->first < history->end)
		drop_first(history);
	free(take_ptr(&history->records));
}

void reader_open(struct reader *reader, struct history *history, uint64_t last, bool follow)
{
	reader->history = history;
	reader->next_record = history->end;
	reader->stop = follow ? UINT64_MAX : history->end;
	history->read_to = history->end;
	while (last && reader->next_record > history->first)
		last -= matches(reader, &record_at(history, --reader->next_record)->subject);
	DL_APPEND(history->readers, reader);
}

static void drop_gap(struct reader *reader)
{
	struct gap *gap = reader->gaps;

	DL_DELETE(reader->gaps, gap);
	reader->gap_count--;
	free(gap);
}

struct json_object *reader_next(struct reader *reader)
{
	struct history *history = reader->history;

	if (reader->gaps) {
		struct json_object *json = denial_json(&reader->gaps->lost, &reader->gaps->subject);

		drop_gap(reader);
		return json;
	}
	while (reader->next_record < history->end && reader->next_record < reader->stop) {
		const struct record *record = record_at(history, reader->next_record++);

		if (reader->next_record > history->read_to)
			history->read_to = reader->next_record;
		if (matches(reader, &record->subject))
			return denial_json(record->denial, &record->subject);
	}
	return NULL;
}

bool reader_is_done(const struct reader *reader)
{
	return !reader->gaps && reader->next_record >= reader->stop;
}

void reader_close(struct reader *reader)
{
	while (reader->gaps)
		drop_gap(reader);
	if (reader->history)
		DL_DELETE(reader->history->readers, reader);
	reader->history = NULL;
}
