// SPDX-License-Identifier: MIT
#include "agent/audit/journal.h"

#include <string.h>
#include <utlist.h>

#include "agent/audit/cursor.h"
#include "base/system.h"

/* A sandbox gets this fraction of each file of denials, and as much again each second in floods. */
#define SHARES_PER_FILE 16
#define WRITE_SIZE (32U << 10)
#define LOSSES_MAX 64
#define REPEATS_MAX 16
#define REPEAT_SIZE_MAX 1024

_Static_assert(JOURNAL_SHARES > SHARES_PER_FILE, "the smallest share is never a full one");

struct journal *journal_new(const struct series_home *home, uid_t uid)
{
	struct journal *journal = calloc(1, sizeof(*journal));

	if (!journal)
		return NULL;
	journal->uid = uid;
	for (int kind = 0; kind < SERIES_KINDS; kind++) {
		if (series_init(&journal->boxes[kind].series, home, uid, kind)) {
			journal_free(journal);
			return NULL;
		}
	}
	return journal;
}

static void forget_arrears(struct outbox *box)
{
	struct arrear *arrear, *next;

	LL_CONCAT(box->losses, box->repeats);
	LL_FOREACH_SAFE(box->losses, arrear, next)
		free(arrear);
	box->losses = box->repeats = NULL;
	box->other_losses = 0;
}

void journal_free(struct journal *journal)
{
	for (int kind = 0; kind < SERIES_KINDS; kind++) {
		series_done(&journal->boxes[kind].series);
		buffer_done(&journal->boxes[kind].lines);
		forget_arrears(&journal->boxes[kind]);
	}
	free(journal);
}

/* Counts RECORD under the first SIZE bytes of its body, unless the list would pass LIMIT. */
static bool count_in(struct arrear **list, size_t limit, const struct record *record, size_t size)
{
	size_t count = 0;

	for (; *list && (strncmp((*list)->text, record->who, size) || (*list)->text[size]); count++)
		list = &(*list)->next;
	if (!*list && count < limit && (*list = calloc(1, sizeof(**list) + size + 1)))
		memcpy((*list)->text, record->who, size);
	if (*list)
		(*list)->count += record->count;
	return *list;
}

static void lose(struct outbox *box, const struct record *record, uint64_t *counter)
{
	if (!record_is_loss(record))
		*counter += record->count;
	if (!count_in(&box->losses, LOSSES_MAX, record, record->who_size))
		box->other_losses += record->count;
}

void outbox_catch_up(struct outbox *box, uint64_t known)
{
	bool grew = false;

	for (uint64_t at; series_advance(&box->series, known, &at); grew = true)
		cursors_catch_up(&box->series, at);
	if (grew)
		box->other_losses += series_mend(&box->series);
}

static int append(struct outbox *box)
{
	int ret = series_lock(box->series.home);

	if (ret)
		return ret;
	outbox_catch_up(box, 0);
	ret = series_append(&box->series, &box->lines);
	series_unlock(box->series.home);
	return ret;
}

static void flush(struct journal *journal, struct outbox *box)
{
	uint64_t end = box->series.end;
	struct record record;

	if (!box->lines.size)
		return;
	box->error = append(box);
	cursors_update(&box->series, box->error ? NULL : &box->lines);
	journal->counts.write_errors += box->error != 0;
	for (size_t at = 0; box->error && record_next(&box->lines, &at, &record);)
		lose(box, &record, &journal->counts.lost_unwritten);
	if (box->series.kind == SERIES_DENIALS && end && box->series.end != end)
		memset(journal->shares, 0, sizeof(journal->shares));
	buffer_resize(&box->lines, 0);
}

void journal_flush(struct journal *journal)
{
	for (int kind = 0; kind < SERIES_KINDS; kind++)
		flush(journal, &journal->boxes[kind]);
}

uint64_t journal_add(struct journal *journal, enum series_kind kind, const struct record *record)
{
	struct outbox *box = &journal->boxes[kind];
	size_t size = box->lines.size + record->size;

	if (size > WRITE_SIZE || size > box->series.home->max_size / SHARES_PER_FILE)
		flush(journal, box);
	if (!buffer_reserve(&box->lines, record->size)) {
		box->lines.failed = false;
		lose(box, record, &journal->counts.lost_unwritten);
		return record->seq;
	}
	box->last_at = box->lines.size;
	buffer_add(&box->lines, record->text, record->size);
	return record->seq;
}

/*
 * A new sandbox takes over the smallest share, with its byte count. So a small table never forgets
 * a sandbox that wrote much, and charges none with more than 1/JOURNAL_SHARES of a file that it did
 * not write.
 */
static struct share *find_share(struct journal *journal, const char *sandbox)
{
	struct share *smallest = journal->shares;

	for (struct share *share = smallest; share < journal->shares + JOURNAL_SHARES; share++) {
		if (!strcmp(share->sandbox, sandbox))
			return share;
		if (share->bytes < smallest->bytes)
			smallest = share;
	}
	*smallest = (struct share){ .bytes = smallest->bytes };
	memcpy(smallest->sandbox, sandbox, strnlen(sandbox, SBX_ID_LENGTH));
	return smallest;
}

static bool may_flood(struct share *share, size_t size, uint64_t limit)
{
	uint64_t second = clock_now_us() / 1000000;

	if (share->flood_second != second)
		share->flood_bytes = 0;
	share->flood_second = second;
	share->flood_bytes += size;
	return share->flood_bytes - size < limit;
}

uint64_t journal_add_denial(struct journal *journal, const char *sandbox,
			    const struct record *record)
{
	uint64_t limit = journal->boxes->series.home->max_size / SHARES_PER_FILE;
	struct share *share = find_share(journal, sandbox);
	enum series_kind kind = share->bytes < limit ? SERIES_DENIALS : SERIES_FLOODS;
	struct outbox *box = &journal->boxes[kind];
	uint64_t seq = record_merge(&box->lines, box->last_at, record);

	box->lines.failed = false;
	if (seq)
		return seq;
	if (kind == SERIES_FLOODS && !may_flood(share, record->size, limit)) {
		if (record->size > REPEAT_SIZE_MAX ||
		    !count_in(&box->repeats, REPEATS_MAX, record, record_body_size(record)))
			lose(box, record, &journal->counts.lost_flood);
		return record->seq;
	}
	/* What a full disk refuses must not use up the share. */
	if (kind == SERIES_DENIALS && !box->error)
		share->bytes += record->size;
	return journal_add(journal, kind, record);
}

void outbox_list_arrears(const struct outbox *box, struct buffer *out, uint64_t *seq, int step)
{
	auto_buffer struct buffer who = { 0 };
	const struct arrear *arrear;

	LL_FOREACH(box->repeats, arrear)
		record_repeat(out, *seq += step, arrear->text, arrear->count);
	LL_FOREACH(box->losses, arrear)
		record_loss(out, *seq += step, arrear->text, arrear->count);
	if (!box->other_losses)
		return;
	record_who(&who, &(struct subject){ .uid = box->series.uid });
	if (who.failed)
		out->failed = true;
	else
		record_loss(out, *seq += step, who.data, box->other_losses);
}

bool journal_settle(struct journal *journal, uint64_t *seq)
{
	bool left = false;

	for (int kind = 0; kind < SERIES_KINDS; kind++) {
		struct outbox *box = &journal->boxes[kind];
		auto_buffer struct buffer lines = { 0 };
		struct record record;

		outbox_list_arrears(box, &lines, seq, 1);
		if (!lines.failed)
			forget_arrears(box);
		for (size_t at = 0; !lines.failed && record_next(&lines, &at, &record);)
			journal_add(journal, kind, &record);
		flush(journal, box);
		left |= box->repeats || box->losses || box->other_losses;
	}
	return left;
}
