// SPDX-License-Identifier: MIT
#include "agent/audit/reader.h"

#include <string.h>
#include <utlist.h>

#include "agent/audit/history.h"

/* The bytes that one slice goes through, besides its last line. */
#define SLICE_SIZE (32 << 10)

int reader_open(struct reader *reader, struct history *history, const struct query *query,
		struct event *wake, struct sbx_error *err)
{
	const struct reader *other;
	struct journal *journal;
	size_t count = 0;

	*reader = (struct reader){ .query = *query, .interest = { .follow = query->follow, wake } };
	DL_FOREACH(history->readers, other)
		count += other->query.subject.uid == query->subject.uid;
	if (count >= READERS_PER_USER_MAX) {
		reader_close(reader);
		return error_set(err, SBX_ERR_LIMIT, "a user may have %d readers of the audit log",
				 READERS_PER_USER_MAX);
	}
	if (!wake ||
	    record_filter_init(&reader->interest.filter, &query->subject, query->since_us)) {
		reader_close(reader);
		return error_memory(err);
	}
	history_catch_up(history);
	history_flush(history, true);
	reader->history = history;
	DL_APPEND(history->readers, reader);
	if (query->follow)
		history_flush_soon(history);
	LL_FOREACH(history->journals, journal)
		history_attach(reader, journal);
	interest_wake(&reader->interest);
	return 0;
}

static void drop_cursor(struct reader *reader)
{
	struct cursor *cursor = reader->cursors;

	reader->cursors = cursor->sibling;
	cursor_free(cursor);
}

void reader_close(struct reader *reader)
{
	while (reader->cursors)
		drop_cursor(reader);
	if (reader->history)
		DL_DELETE(reader->history->readers, reader);
	if (reader->interest.wake)
		event_free(reader->interest.wake);
	record_filter_done(&reader->interest.filter);
	*reader = (struct reader){ 0 };
}

static void show(struct buffer *out, const struct record *record)
{
	buffer_add_text(out, "{");
	buffer_add(out, record->text + strlen(RECORD_LEAD), record->size - strlen(RECORD_LEAD));
}

/* Steps over the oldest record that is due or, with BACK, the newest. Returns as cursor_look(). */
static int step(struct reader *reader, bool back, long *budget, struct record *record)
{
	struct cursor *cursor, *best = NULL;
	int ret;

	LL_FOREACH2(reader->cursors, cursor, sibling)
	{
		ret = cursor->head ? 1 : cursor_look(cursor, back, budget, record);
		if (ret < 0)
			return ret;
		if (ret && (!best || back == (cursor->head > best->head)))
			best = cursor;
		--*budget;
	}
	if (!best)
		return 0;
	ret = cursor_look(best, back, budget, record);
	if (ret <= 0)
		return ret ?: -EAGAIN;
	cursor_step(best, back, record);
	*budget -= (long)record->size;
	return 1;
}

/* Each returns 0 once it has nothing left to do, or -EAGAIN at the end of the slice. */
static int find_start(struct reader *reader, long *budget)
{
	struct cursor *cursor;
	struct record record;

	while (reader->query.last) {
		int ret = *budget > 0 ? step(reader, true, budget, &record) : -EAGAIN;

		if (ret < 0)
			return ret;
		reader->query.last = ret ? reader->query.last - 1 : 0;
		if (!reader->query.last)
			LL_FOREACH2(reader->cursors, cursor, sibling)
		cursor->head = 0;
	}
	return 0;
}

/* Records that are no part of the log have the number 0. */
static void show_gaps(struct reader *reader, struct buffer *out)
{
	struct subject subject = reader->query.subject;
	struct cursor *cursor;

	LL_FOREACH2(reader->cursors, cursor, sibling)
	{
		auto_buffer struct buffer who = { 0 }, line = { 0 };

		if (!cursor->lost)
			continue;
		subject.uid = cursor->series->uid;
		record_who(&who, &subject);
		record_loss(&line, 0, who.data ?: "", cursor->lost);
		if (who.failed || line.failed)
			out->failed = true;
		else
			show(out, &(struct record){ line.data, line.size });
		cursor->lost = 0;
	}
}

static int show_records(struct reader *reader, long *budget, struct buffer *out)
{
	struct record record;
	int ret = 1;

	show_gaps(reader, out);
	while (*budget > 0 && (ret = step(reader, false, budget, &record)) > 0)
		show(out, &record);
	show_gaps(reader, out);
	return ret > 0 ? -EAGAIN : ret;
}

/* While the disk is full, only memory knows that the log is incomplete. */
static int show_undeclared(struct reader *reader, struct buffer *out)
{
	for (; reader->cursors && out->size < SLICE_SIZE; drop_cursor(reader)) {
		const struct series *series = reader->cursors->series;
		const struct outbox *box =
			&history_journal(reader->history, series->uid)->boxes[series->kind];
		auto_buffer struct buffer lines = { 0 };
		struct record record;
		uint64_t seq = 0;

		if (box->error)
			outbox_list_arrears(box, &lines, &seq, 0);
		for (size_t at = 0; record_next(&lines, &at, &record);)
			if (record_matches(&record, &reader->interest.filter))
				show(out, &record);
		out->failed |= lines.failed;
	}
	return reader->cursors ? -EAGAIN : 0;
}

int reader_read(struct reader *reader, struct buffer *out)
{
	long budget = SLICE_SIZE;
	int ret;

	/* An earlier record may still wait while a later one of another series is written. */
	if (reader->query.follow)
		history_flush(reader->history, false);
	ret = reader->error ?: find_start(reader, &budget);
	ret = ret ?: show_records(reader, &budget, out);
	if (!ret && !reader->query.follow)
		ret = show_undeclared(reader, out);
	if (out->failed)
		return -ENOMEM;
	if (ret != -EAGAIN)
		return ret ?: !reader->query.follow;
	interest_wake(&reader->interest);
	return 0;
}
