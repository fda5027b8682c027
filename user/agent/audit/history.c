// SPDX-License-Identifier: MIT
#include "agent/audit/history.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <utlist.h>

#include "base/file.h"
#include "base/system.h"
#include "base/units.h"
#include "protocol/message.h"

#define FLUSH_US 100000
/* On a disk that is nearly full, writes fail and succeed by turns. */
#define QUIET_US 600000000
#define FILE_SIZE_MIN (64U << 10)
#define KEEP_MAX 100

static const struct series_home on_disk = { -1, 8U << 20, 4 }, in_memory = { -1, 4U << 20, 2 };

static int check_size(struct json_object *value, struct sbx_error *err)
{
	uint64_t size = 0;
	int ret = units_parse_size(json_object_get_string(value), &size, err);

	if (!ret && size < FILE_SIZE_MIN)
		return error_set(err, SBX_ERR_INVALID, "must be %uK or more", FILE_SIZE_MIN >> 10);
	return ret;
}

static int check_keep(struct json_object *value, struct sbx_error *err)
{
	if (json_object_get_int64(value) < 2 || json_object_get_int64(value) > KEEP_MAX)
		return error_set(err, SBX_ERR_INVALID, "must be from 2 to %d", KEEP_MAX);
	return 0;
}

const struct jsonc_field history_fields[] = {
	{ "max_size", JSONC_STRING | JSONC_INTEGER, .check = check_size },
	{ "keep", JSONC_INTEGER, .check = check_keep },
	{ NULL },
};

void history_attach(struct reader *reader, struct journal *journal)
{
	int kinds = reader->query.all ? SERIES_KINDS : SERIES_COMMANDS;

	if (reader->query.subject.uid && reader->query.subject.uid != journal->uid)
		return;
	for (int kind = 0; kind < kinds; kind++) {
		struct cursor *cursor = cursor_new(&journal->boxes[kind].series, &reader->interest);

		if (!cursor) {
			reader->error = -ENOMEM;
			interest_wake(&reader->interest);
			return;
		}
		LL_PREPEND2(reader->cursors, cursor, sibling);
	}
}

struct journal *history_journal(struct history *history, uid_t uid)
{
	struct journal *journal;
	struct reader *reader;

	LL_SEARCH_SCALAR(history->journals, journal, uid, uid);
	if (journal || !(journal = journal_new(&history->home, uid)))
		return journal;
	LL_PREPEND(history->journals, journal);
	DL_FOREACH(history->readers, reader)
		history_attach(reader, journal);
	return journal;
}

void history_flush_soon(struct history *history)
{
	if (!evtimer_pending(history->timer, NULL))
		evtimer_add(history->timer, &(struct timeval){ .tv_usec = FLUSH_US });
}

static void say_changes(struct history *history)
{
	const struct journal *journal;
	int error = 0;

	LL_FOREACH(history->journals, journal)
		for (int kind = 0; kind < SERIES_KINDS; kind++)
			error = error ?: journal->boxes[kind].error;
	if (!error && history->failing) {
		fputs("sbxd: the audit log is being written again\n", stderr);
		history->failing = false;
	} else if (error && !history->failing && clock_now_us() >= history->quiet_until_us) {
		fprintf(stderr, "sbxd: cannot write the audit log, so records count as lost: %s\n",
			strerror(-error));
		history->failing = true;
		history->quiet_until_us = clock_now_us() + QUIET_US;
	}
}

/* Sequence numbers follow the clock, so that agents which share a folder stay in order. */
static uint64_t next_number(struct history *history)
{
	uint64_t now_us = clock_wall_us();

	history->end = now_us > history->end ? now_us : history->end + 1;
	return history->end;
}

void history_flush(struct history *history, bool arrears)
{
	struct journal *journal;

	if (arrears)
		next_number(history);
	LL_FOREACH(history->journals, journal) {
		journal_flush(journal);
		if (arrears && journal_settle(journal, &history->end))
			history_flush_soon(history);
	}
	history->has_denials = false;
	say_changes(history);
}

void history_commit(struct history *history)
{
	if (history->has_denials)
		history_flush(history, false);
}

static void on_commit(int fd, short what, void *history)
{
	history_commit(history);
}

static bool has_follower(const struct history *history)
{
	const struct reader *reader;

	DL_FOREACH(history->readers, reader)
		if (reader->query.follow)
			return history->home.state_fd >= 0;
	return false;
}

static void on_timer(int fd, short what, void *history)
{
	history_flush(history, true);
	if (has_follower(history))
		history_catch_up(history);
}

static struct buffer *begin_line(struct history *history)
{
	history->line.failed = false;
	buffer_resize(&history->line, 0);
	history_flush_soon(history);
	return &history->line;
}

static bool end_line(struct history *history, struct outbox *box, uint64_t count,
		     struct record *record)
{
	if (!history->line.failed)
		return record_scan(record, history->line.data, history->line.size);
	box->other_losses += count;
	return false;
}

static void count_denial(struct audit_counts *counts, const struct denial *denial)
{
	if (denial->op)
		counts->denials[denial_op_parse(denial->op)][denial->allowed] += denial->count;
	else
		counts->lost_unreported += denial->count;
}

void history_add(struct history *history, const struct subject *subject, struct denial *denial)
{
	struct journal *journal = history_journal(history, subject->uid);
	struct record record;

	denial->seq = next_number(history);
	if (!journal)
		return;
	count_denial(&journal->counts, denial);
	record_denial(begin_line(history), subject, denial);
	if (end_line(history, &journal->boxes[SERIES_DENIALS], denial->count, &record))
		denial->seq = journal_add_denial(journal, subject->sandbox, &record);
	if (!history->has_denials)
		event_active(history->commit, 0, 0);
	history->has_denials = true;
}

/* Keeps the line that was just made. */
static struct journal *keep_line(struct history *history, uid_t uid, enum series_kind kind)
{
	struct journal *journal = history_journal(history, uid);
	struct record record;

	if (journal && end_line(history, &journal->boxes[kind], 1, &record))
		journal_add(journal, kind, &record);
	return journal;
}

void history_add_start(struct history *history, const struct subject *subject,
		       const struct command_start *start)
{
	struct journal *journal;

	record_start(begin_line(history), next_number(history), subject, start);
	journal = keep_line(history, subject->uid, SERIES_COMMANDS);
	if (journal)
		journal->counts.started++;
}

void history_add_end(struct history *history, const struct subject *subject,
		     const struct command_end *end)
{
	struct journal *journal;

	record_end(begin_line(history), next_number(history), subject, end);
	journal = keep_line(history, subject->uid, SERIES_COMMANDS);
	if (journal)
		journal->counts.ended++;
}

void history_add_traffic(struct history *history, const struct subject *subject,
			 const struct traffic_record *traffic)
{
	record_traffic(begin_line(history), next_number(history), subject, traffic);
	keep_line(history, subject->uid, SERIES_COMMANDS);
}

void history_add_answer(struct history *history, const struct subject *subject,
			const struct answer_record *answer)
{
	record_answer(begin_line(history), next_number(history), subject, answer);
	keep_line(history, subject->uid, SERIES_COMMANDS);
}

void history_add_policy(struct history *history, const struct policy_change *change)
{
	record_policy(begin_line(history), next_number(history), change);
	keep_line(history, change->uid, SERIES_POLICIES);
	history_flush(history, false);
}

struct audit_counts history_counts(const struct history *history, uid_t uid)
{
	struct audit_counts sum = { 0 };
	const struct journal *journal;

	LL_FOREACH(history->journals, journal) {
		const struct audit_counts *counts = &journal->counts;

		if (uid && uid != journal->uid)
			continue;
		for (size_t op = 0; op < JOURNAL_OPS; op++) {
			sum.denials[op][0] += counts->denials[op][0];
			sum.denials[op][1] += counts->denials[op][1];
		}
		sum.started += counts->started;
		sum.ended += counts->ended;
		sum.lost_unreported += counts->lost_unreported;
		sum.lost_flood += counts->lost_flood;
		sum.lost_unwritten += counts->lost_unwritten;
		sum.write_errors += counts->write_errors;
	}
	return sum;
}

void history_catch_up(struct history *history)
{
	int state_fd = history->home.state_fd;
	auto_closedir DIR *dir = state_fd < 0 ? NULL : file_list(state_fd, SERIES_FOLDER);
	const struct dirent *entry;

	if (has_follower(history))
		history_flush_soon(history);
	if (!dir || series_lock(&history->home))
		return;
	while ((entry = file_list_next(dir))) {
		struct journal *journal;
		enum series_kind kind;
		uint64_t number;
		uid_t uid;

		if (series_parse_name(entry->d_name, &uid, &kind, &number) &&
		    (journal = history_journal(history, uid)))
			outbox_catch_up(&journal->boxes[kind], number);
	}
	series_unlock(&history->home);
}

static int open_folder(struct history *history, int state_fd, struct json_object *settings)
{
	struct series_home home = on_disk;
	struct journal *journal;

	/* If there is no room for it now, each write tries again. */
	mkdirat(state_fd, SERIES_FOLDER, 0700);
	if (jsonc_get(settings, "max_size"))
		units_parse_size(json_object_get_string(jsonc_get(settings, "max_size")),
				 &home.max_size, NULL);
	home.keep = field_number(settings, "keep") ?: home.keep;
	home.state_fd = openat(state_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (home.state_fd < 0)
		return -errno;
	history->home = home;
	history_catch_up(history);
	LL_FOREACH(history->journals, journal)
		for (int kind = 0; kind < SERIES_KINDS; kind++)
			series_find_end(&journal->boxes[kind].series, &history->end);
	history_flush(history, true);
	return 0;
}

int history_open(struct history *history, int state_fd, struct event_base *loop,
		 struct json_object *settings, struct sbx_error *err)
{
	int ret;

	*history = (struct history){
		.home = in_memory,
		.commit = event_new(loop, -1, 0, on_commit, history),
		.timer = evtimer_new(loop, on_timer, history),
	};
	if (!history->commit || !history->timer)
		return error_memory(err);
	/* Treat RLIMIT_FSIZE as one more write error. */
	signal(SIGXFSZ, SIG_IGN);
	ret = state_fd < 0 ? 0 : open_folder(history, state_fd, settings);
	return ret ? error_system(err, ret, "cannot open the audit log") : 0;
}

void history_done(struct history *history)
{
	struct journal *journal, *next;

	if (!history->home.keep)
		return;
	history_flush(history, true);
	LL_FOREACH_SAFE(history->journals, journal, next)
		journal_free(journal);
	if (history->commit)
		event_free(history->commit);
	if (history->timer)
		event_free(history->timer);
	buffer_done(&history->line);
	close_fd(&history->home.state_fd);
	*history = (struct history){ 0 };
}
