// SPDX-License-Identifier: MIT
#include "agent/audit/cursor.h"

#include <utlist.h>

/* A file's time is coarse, and a record's may come from another clock. */
#define CLOCK_SLACK_US 60000000

struct cursor *cursor_new(struct series *series, const struct interest *interest)
{
	struct cursor *cursor = calloc(1, sizeof(*cursor) + series->home->keep * sizeof(uint64_t));

	if (!cursor)
		return NULL;
	cursor->series = series;
	cursor->interest = interest;
	if (series->end) {
		cursor->index = series->end - 1;
		cursor->at = series_segment(series, cursor->index)->size;
	}
	DL_APPEND(series->cursors, cursor);
	return cursor;
}

void cursor_free(struct cursor *cursor)
{
	DL_DELETE(cursor->series->cursors, cursor);
	free(cursor);
}

static uint64_t *due_in(struct cursor *cursor, uint64_t index)
{
	return &cursor->due[index % cursor->series->home->keep];
}

static void write_off(struct cursor *cursor)
{
	cursor->lost += *due_in(cursor, cursor->index);
	*due_in(cursor, cursor->index) = 0;
}

static void enter_next(struct cursor *cursor)
{
	write_off(cursor);
	cursor->index++;
	cursor->at = cursor->head = 0;
}

/* Each returns whether a line lies in its direction. */
static bool face_forward(struct cursor *cursor)
{
	const struct series *series = cursor->series;

	while (series->end) {
		uint64_t size = series_segment(series, cursor->index)->size;

		if (*due_in(cursor, cursor->index) && cursor->at < size)
			return true;
		write_off(cursor);
		cursor->at = size;
		if (cursor->index + 1 == series->end)
			break;
		enter_next(cursor);
	}
	return false;
}

static bool face_back(struct cursor *cursor)
{
	const struct series *series = cursor->series;

	while (!cursor->at && cursor->index > series->first)
		cursor->at = series_segment(series, --cursor->index)->size;
	return cursor->at && series_segment(series, cursor->index)->written_us + CLOCK_SLACK_US >=
				     cursor->interest->filter.since_us;
}

int cursor_look(struct cursor *cursor, bool back, long *budget, struct record *record)
{
	cursor->head = 0;
	while (back ? face_back(cursor) : face_forward(cursor)) {
		int ret = series_read(cursor->series, cursor->index, cursor->at, back, record);

		if (ret < 0)
			return ret;
		if (ret && record_matches(record, &cursor->interest->filter)) {
			cursor->head = record->seq;
			return 1;
		}
		cursor->at += back ? -record->size : record->size;
		*budget -= (long)record->size;
		if (*budget <= 0)
			return -EAGAIN;
	}
	return 0;
}

void cursor_step(struct cursor *cursor, bool back, const struct record *record)
{
	uint64_t *due = due_in(cursor, cursor->index);

	cursor->head = 0;
	cursor->at += back ? -record->size : record->size;
	if (back)
		*due += record->count;
	else
		*due -= record->count < *due ? record->count : *due;
}

void interest_wake(const struct interest *interest)
{
	/* An event that is only made active could run again before the loop polls for others. */
	if (!evtimer_pending(interest->wake, NULL))
		evtimer_add(interest->wake, &(struct timeval){ 0 });
}

static void announce(struct series *series, const struct record *record)
{
	struct cursor *cursor;

	DL_FOREACH(series->cursors, cursor) {
		uint64_t *due = due_in(cursor, series->end - 1);

		if (!cursor->interest->follow || !record_matches(record, &cursor->interest->filter))
			continue;
		if (!*due)
			interest_wake(cursor->interest);
		*due += record->count;
	}
}

void cursors_update(struct series *series, const struct buffer *lines)
{
	struct cursor *cursor;
	struct record record;

	DL_FOREACH(series->cursors, cursor)
		while (cursor->index < series->first)
			enter_next(cursor);
	for (size_t at = 0; series->cursors && lines && record_next(lines, &at, &record);)
		announce(series, &record);
}

void cursors_catch_up(struct series *series, uint64_t at)
{
	uint64_t index = series->end - 1;
	struct record record;
	int ret = 0;

	cursors_update(series, NULL);
	for (; series->cursors && ret >= 0 && at < series_segment(series, index)->size;
	     at += record.size) {
		ret = series_read(series, index, at, false, &record);
		if (ret > 0)
			announce(series, &record);
	}
}
