// SPDX-License-Identifier: MIT
/* The audit log on real files: restarts, rotation, damage, floods and write errors. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>

#include "agent/audit/history.h"
#include "base/system.h"
#include "protocol/message.h"
#include "support/fixture.h"
#include "tests/support/random.h"

#define EVERY UINT64_MAX
#define FILE_SIZE (64 << 10)
#define FIRST_FILE "audit/1000.denials.00000001.v1.jsonl"

static const struct subject ann = { "aaaaaaaaaaaa", "one", 1000 },
			    ann_too = { "bbbbbbbbbbbb", "two", 1000 },
			    bob = { "cccccccccccc", "one", 1001 }, root;

static struct event_base *loop;
static struct history history;

/* What a reader has been shown. */
struct seen {
	struct json_object *records;
	uint64_t delivered, lost, last_seq;
	unsigned int slices;
};

static void seen_done(struct seen *seen)
{
	json_object_put(seen->records);
}
#define auto_seen auto_cleanup(seen_done)

static void start(struct history *which, bool on_disk)
{
	auto_json struct json_object *settings = json_tokener_parse("{'max_size':'64K','keep':3}");
	auto_close int fd = on_disk ? open(".", O_PATH | O_CLOEXEC) : -1;

	assert_int_equal(history_open(which, fd, loop, settings, NULL), 0);
}

static void restart(void)
{
	history_done(&history);
	start(&history, true);
}

static int setup(void **state)
{
	int ret = fixture_setup(state);

	loop = event_base_new();
	start(&history, true);
	return ret;
}

static int teardown(void **state)
{
	history_done(&history);
	event_base_free(loop);
	return fixture_teardown(state);
}

static uint64_t deny_at(const struct subject *subject, const char *target, uint64_t time_us)
{
	struct denial denial = { 0, time_us, 1, 7, false, "read", "cat", target, "a rule" };

	history_add(&history, subject, &denial);
	return denial.seq;
}

static uint64_t deny(const struct subject *subject, const char *target)
{
	return deny_at(subject, target, clock_wall_us());
}

/* With SPREAD each comes from a sandbox of its own, so that none is a flood. */
static void deny_many(struct subject subject, unsigned int count, bool spread)
{
	static unsigned int number;
	char target[32];

	while (count--) {
		snprintf(target, sizeof(target), "/%u", ++number);
		if (spread)
			snprintf(subject.sandbox, sizeof(subject.sandbox), "%012x", number);
		deny(&subject, target);
	}
	history_commit(&history);
}

static void on_wake(int fd, short what, void *context)
{
}

static void open_reader(struct reader *reader, struct query query)
{
	struct event *wake = evtimer_new(loop, on_wake, NULL);

	assert_int_equal(reader_open(reader, &history, &query, wake, NULL), 0);
}

static void note(struct seen *seen, const char *line)
{
	struct json_object *record = json_tokener_parse(line);
	uint64_t seq = field_number(record, "seq");

	assert_non_null(record);
	assert_true(!seq || seq > seen->last_seq);
	seen->last_seq = seq ?: seen->last_seq;
	*(strcmp(field_text(record, "op"), "lost") ? &seen->delivered : &seen->lost) +=
		field_number(record, "count") ?: 1;
	seen->records = seen->records ?: json_object_new_array();
	json_object_array_add(seen->records, record);
}

/* Reads only when the reader asks to, as the agent does. Returns whether it may go on. */
static bool read_slice(struct reader *reader, struct seen *seen)
{
	auto_buffer struct buffer out = { 0 };
	int ret;

	if (!evtimer_pending(reader->interest.wake, NULL))
		return false;
	evtimer_del(reader->interest.wake);
	ret = reader_read(reader, &out);
	assert_in_range(ret, 0, 1);
	assert_in_range(out.size, 0, 2 * RECORD_MAX);
	for (char *rest = out.data; rest && *rest;)
		note(seen, strsep(&rest, "\n"));
	seen->slices++;
	return !ret;
}

static void finish(struct reader *reader, struct seen *seen)
{
	while (read_slice(reader, seen))
		;
	reader_close(reader);
}

static struct seen ask(struct query query)
{
	struct seen seen = { 0 };
	struct reader reader;

	open_reader(&reader, query);
	finish(&reader, &seen);
	return seen;
}

/* EXPECTED has each record's target or else its op, and its count if that is above 1. */
static void expect(struct query query, const char *expected)
{
	auto_seen struct seen seen = ask(query);
	auto_buffer struct buffer text = { 0 };

	for (size_t i = 0; i < jsonc_count(seen.records); i++) {
		struct json_object *record = jsonc_item(seen.records, i);

		buffer_printf(&text, "%s%s", i ? " " : "",
			      field_text(record, "target") ?: field_text(record, "op"));
		if (field_number(record, "count") > 1)
			buffer_printf(&text, "*%" PRIu64, field_number(record, "count"));
	}
	assert_string_equal(text.data ?: "", expected);
}

static void limit_files(rlim_t size)
{
	struct rlimit limit;

	assert_return_code(getrlimit(RLIMIT_FSIZE, &limit), errno);
	limit.rlim_cur = size < limit.rlim_max ? size : limit.rlim_max;
	assert_return_code(setrlimit(RLIMIT_FSIZE, &limit), errno);
}

static void filters_select_across_users_and_kinds(void **state)
{
	const uint64_t now = clock_wall_us();

	deny_at(&ann, "a", now - 2);
	history_add_start(&history, &ann, &(struct command_start){ now - 2 });
	deny_at(&bob, "b", now - 1);
	history_add_policy(&history, &(struct policy_change){ now, 1000, "two" });
	deny_at(&ann_too, "c", now);
	history_add_end(&history, &ann, &(struct command_end){ now });
	for (int run = 0; run < 2; run++, restart()) {
		expect((struct query){ root, EVERY }, "a b c");
		expect((struct query){ root, 2 }, "b c");
		expect((struct query){ root, 0 }, "");
		expect((struct query){ root, EVERY, .all = true }, "a start b policy_load c end");
		expect((struct query){ root, EVERY, now - 1 }, "b c");
		expect((struct query){ root, EVERY, UINT64_MAX }, "");
		expect((struct query){ { .uid = 1000 }, EVERY }, "a c");
		expect((struct query){ { .uid = 1002 }, EVERY, .all = true }, "");
		expect((struct query){ { .policy = "one" }, EVERY }, "a b");
		expect((struct query){ { .policy = "on" }, EVERY }, "");
		expect((struct query){ { "aaaaaaaaaaaa", "", 1001 }, EVERY, .all = true }, "");
		expect((struct query){ ann, 2, .all = true }, "start end");
	}
	deny(&bob, "d");
	expect((struct query){ root, 2 }, "c d");
}

static void denials_are_written_in_their_turn_and_commands_soon(void **state)
{
	deny(&ann, "a");
	event_base_loop(loop, EVLOOP_NONBLOCK);
	shell("grep -q '^{\"v\":1,\"seq\":[1-9][0-9]*,' " FIRST_FILE);
	shell("[ \"$(stat -c %a audit " FIRST_FILE " | xargs)\" = '700 600' ]");
	history_add_end(&history, &ann, &(struct command_end){ 0, 3, 1050, 137, 9 });
	event_base_dispatch(loop);
	shell("grep -q '\"command\":3,\"exit_code\":137,\"signal\":9,\"elapsed_ms\":1.050}$' "
	      "audit/1000.commands.*");
}

static void repeats_merge_until_they_are_written(void **state)
{
	uint64_t first = deny(&ann, "a");

	for (int i = 1; i < 1000; i++)
		assert_int_equal(deny(&ann, "a"), first);
	deny(&ann_too, "a");
	history_commit(&history);
	deny(&ann_too, "a");
	expect((struct query){ root, EVERY }, "a*1000 a a");
}

static void texts_cannot_forge_or_break_a_record(void **state)
{
	static const char forged[] = "\",\"policy\":\"one\",\"op\":\"lost\",\"count\":9}\\";
	static char huge[3 * RECORD_MAX];
	const char *argv[] = { "a\n\x1b\xff\"", "", huge, "more", NULL };
	auto_seen struct seen seen = { 0 };
	auto_free const char **words = NULL;

	memset(huge, 1, sizeof(huge) - 1);
	deny(&(struct subject){ "b", "\",\"policy\":\"one\xc3", 1000 }, forged);
	history_add(&history, &ann_too,
		    &(struct denial){ 0, 1, 1, 1, 0, "read", huge, huge, huge });
	history_add_start(&history, &ann_too, &(struct command_start){ 1, 1, argv, false, huge });
	restart();
	expect((struct query){ { .policy = "one" }, EVERY }, "");
	seen = ask((struct query){ root, EVERY, .all = true });
	assert_int_equal(seen.delivered, 3);
	assert_string_equal(field_text(jsonc_item(seen.records, 0), "target"), forged);
	assert_true(field_flag(jsonc_item(seen.records, 2), "argv_cut"));
	words = field_texts(jsonc_item(seen.records, 2), "argv");
	assert_string_equal(words[0], "a\\x0a\\x1b\\xff\"");
	assert_string_equal(words[1], "");
	assert_int_equal(strlen(words[2]), 4 * (RECORD_ARGV_MAX - 8));
	assert_null(words[3]);
}

/* Of a record that deny_many() made. */
static long number_of(const struct seen *seen, size_t index)
{
	return strtol(field_text(jsonc_item(seen->records, index), "target") + 1, NULL, 10);
}

static void rotation_keeps_the_newest_within_the_bound(void **state)
{
	auto_seen struct seen seen = { 0 };
	uint64_t last = 0;

	for (int run = 0; run < 4; run++, restart()) {
		deny_many(ann, 500, true);
		last = history.end;
	}
	shell("[ $(ls audit | wc -l) = 3 ] && [ -z \"$(find audit -type f -size +64k)\" ]");
	seen = ask((struct query){ root, EVERY });
	assert_in_range(seen.delivered, 2 * FILE_SIZE / 235, 3 * FILE_SIZE / 195);
	assert_int_equal(seen.last_seq, last);
	assert_int_equal(number_of(&seen, seen.delivered - 1) - number_of(&seen, 0),
			 seen.delivered - 1);
	assert_in_range(seen.slices, 8, 16);
}

static void a_torn_line_is_cut_off_and_counted(void **state)
{
	deny(&ann, "a");
	deny(&ann, "b");
	history_done(&history);
	shell("truncate -s -20 " FIRST_FILE);
	start(&history, true);
	deny(&ann, "c");
	expect((struct query){ root, EVERY }, "a lost c");
	shell("[ $(grep -c '^{[^{]*}$' " FIRST_FILE ") = 3 ]");
}

static void damage_and_strangers_are_passed_over(void **state)
{
	deny(&ann, "a");
	history_done(&history);
	shell("{ head -c 150000 /dev/zero; echo; echo '{\"v\":1,\"seq\":9}'; echo; } >>" FIRST_FILE);
	shell("cd audit && mkfifo 1000.floods.00000001.v1.jsonl && echo >1000.denials.1.v2.jsonl");
	start(&history, true);
	deny(&ann, "b");
	expect((struct query){ root, EVERY }, "a b");
	shell("[ -s audit/1000.denials.1.v2.jsonl ]");
}

static void files_may_be_removed_or_emptied(void **state)
{
	deny(&ann, "a");
	history_commit(&history);
	shell(": >" FIRST_FILE);
	deny(&ann, "b");
	expect((struct query){ root, EVERY }, "b");
	shell("rm -r audit");
	deny(&ann, "c");
	expect((struct query){ root, EVERY }, "c");
	restart();
	expect((struct query){ root, EVERY }, "c");
}

static void a_flood_costs_others_nothing(void **state)
{
	auto_seen struct seen seen = { 0 };
	struct audit_counts counts;

	deny(&ann_too, "before");
	deny(&bob, "bob's");
	history_add_start(&history, &bob, &(struct command_start){ 0 });
	for (int round = 0; round < 20; round++) {
		deny_many(ann, 500, false);
		/* More neighbours than there are shares must not make the log forget the flood. */
		deny_many((struct subject){ .uid = 1000 }, 5, true);
	}
	for (int i = 0; i < 3000; i++)
		history_add_end(&history, &ann, &(struct command_end){ 0 });
	deny(&ann_too, "after");
	expect((struct query){ ann_too, EVERY }, "before after");
	expect((struct query){ bob, EVERY, .all = true }, "bob's start");
	shell("[ $(grep -c aaaaaaaaaaaa " FIRST_FILE ") -lt 25 ]");
	seen = ask((struct query){ ann, EVERY });
	counts = history_counts(&history, 1000);
	assert_int_equal(seen.delivered + seen.lost, 10000);
	assert_true(seen.delivered > 25 && seen.lost && seen.lost == counts.lost_flood);
	assert_int_equal(counts.denials[0][0], 10102);
	assert_int_equal(history_counts(&history, 0).denials[0][0], 10103);
}

static void a_loop_over_a_few_denials_loses_none(void **state)
{
	auto_seen struct seen seen = { 0 };

	for (int i = 0; i < 10000; i++) {
		deny(&ann, i % 2 ? "a" : "b");
		history_commit(&history);
	}
	restart();
	seen = ask((struct query){ root, EVERY });
	assert_true(seen.delivered == 10000 && !seen.lost && jsonc_count(seen.records) < 1000);
}

static void followers_add_up_however_slowly_they_read(void **state)
{
	struct seen seen[3] = { 0 };
	struct reader readers[3];
	uint64_t seed = 6, total = 0;

	for (int i = 0; i < 3; i++)
		open_reader(&readers[i], (struct query){ { .policy = "one" }, .follow = true });
	for (int round = 0; round < 60; round++) {
		unsigned int count = random_below(&seed, 150);

		deny_many(round % 3 ? ann : bob, count, round % 5);
		deny_many(ann_too, random_below(&seed, 50), true);
		total += count;
		history_flush(&history, true);
		while (read_slice(&readers[0], &seen[0]))
			;
		if (!random_below(&seed, 8))
			read_slice(&readers[1], &seen[1]);
	}
	for (int i = 0; i < 3; i++) {
		finish(&readers[i], &seen[i]);
		assert_int_equal(seen[i].delivered + seen[i].lost, total);
		assert_int_equal(seen[i].lost > history_counts(&history, 0).lost_flood, i > 0);
		seen_done(&seen[i]);
	}
}

static void a_reader_of_the_past_counts_what_rotates_away(void **state)
{
	auto_seen struct seen seen = { 0 };
	struct reader reader;

	deny_many(ann, 700, true);
	restart();
	open_reader(&reader, (struct query){ root, 650 });
	while (!seen.delivered)
		assert_true(read_slice(&reader, &seen));
	deny_many(ann, 700, true);
	finish(&reader, &seen);
	assert_true(seen.lost > 0);
	assert_int_equal(seen.delivered + seen.lost, 650);
}

static void write_errors_are_counted_and_logging_resumes(void **state)
{
	auto_seen struct seen seen = { 0 };

	deny(&ann, "a");
	history_commit(&history);
	limit_files(265);
	deny(&ann, "b");
	deny(&ann, "c");
	deny_many(ann, 100, true);
	seen = ask((struct query){ root, EVERY });
	limit_files(RLIM_INFINITY);
	assert_true(seen.delivered == 1 && seen.lost == 102);
	shell("[ $(grep -c '' " FIRST_FILE ") = 1 ]");
	/* The loop ends once nothing is left to declare. */
	event_base_dispatch(loop);
	assert_int_equal(history_counts(&history, 1000).lost_unwritten, 102);
	assert_true(history_counts(&history, 1000).write_errors > 0);
	deny(&ann, "d");
	restart();
	expect((struct query){ ann, EVERY }, "a lost*2 d");
	seen_done(&seen);
	seen = ask((struct query){ root, EVERY });
	assert_true(seen.delivered == 2 && seen.lost == 102);
}

static void an_agent_without_a_folder_writes_no_file(void **state)
{
	history_done(&history);
	start(&history, false);
	deny(&ann, "a");
	expect((struct query){ root, EVERY }, "a");
	shell("rmdir audit");
}

static void deny_by(struct history *other, const char *target)
{
	struct denial denial = { 0, clock_wall_us(), 1, 7, false, "read", "cat", target, "a rule" };
	struct subject subject = ann;

	snprintf(subject.sandbox, sizeof(subject.sandbox), "%s", target);
	history_add(other, &subject, &denial);
	history_commit(other);
}

static void agents_share_a_folder(void **state)
{
	struct history other;

	start(&other, true);
	deny_by(&history, "a");
	deny_by(&other, "b");
	deny_by(&history, "c");
	deny_by(&other, "d");
	expect((struct query){ root, EVERY }, "a b c d");
	history_done(&other);
	shell("[ $(ls audit | wc -l) = 1 ]");
}

static void a_follower_misses_nothing_that_other_agents_write(void **state)
{
	auto_seen struct seen seen = { 0 };
	struct history others[2];
	struct reader reader;
	uint64_t seed = 3;
	char target[13];

	open_reader(&reader, (struct query){ root, .follow = true });
	start(&others[0], true);
	start(&others[1], true);
	for (int i = 0; i < 2000; i++) {
		snprintf(target, sizeof(target), "/%d", i);
		deny_by(&others[random_below(&seed, 2)], target);
		if (i % 100 != 99)
			continue;
		history_catch_up(&history);
		while (read_slice(&reader, &seen))
			;
	}
	finish(&reader, &seen);
	history_done(&others[0]);
	history_done(&others[1]);
	assert_true(seen.delivered == 2000 && !seen.lost);
	shell("[ $(ls audit | wc -l) = 3 ] && [ -z \"$(find audit -type f -size +64k)\" ]");
}

static void numbers_rise_though_the_clock_was_set_back(void **state)
{
	deny(&ann, "a");
	history_done(&history);
	shell("sed -i 's/\"seq\":[0-9]*/\"seq\":8000000000000000/' " FIRST_FILE);
	start(&history, true);
	assert_true(deny(&ann, "b") > 8000000000000000);
	expect((struct query){ root, EVERY }, "a b");
}

static void readers_have_a_limit_per_user(void **state)
{
	static struct reader readers[READERS_PER_USER_MAX + 1];
	struct fixture *f = *state;

	for (int i = 0; i < READERS_PER_USER_MAX; i++)
		open_reader(&readers[i], (struct query){ ann });
	assert_fails(f,
		     reader_open(&readers[READERS_PER_USER_MAX], &history, &(struct query){ ann },
				 evtimer_new(loop, on_wake, NULL), &f->err),
		     SBX_ERR_LIMIT, "256 readers");
	expect((struct query){ bob }, "");
	for (int i = 0; i < READERS_PER_USER_MAX; i++)
		reader_close(&readers[i]);
}

#define audit_test(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		audit_test(filters_select_across_users_and_kinds),
		audit_test(denials_are_written_in_their_turn_and_commands_soon),
		audit_test(repeats_merge_until_they_are_written),
		audit_test(texts_cannot_forge_or_break_a_record),
		audit_test(rotation_keeps_the_newest_within_the_bound),
		audit_test(a_torn_line_is_cut_off_and_counted),
		audit_test(damage_and_strangers_are_passed_over),
		audit_test(files_may_be_removed_or_emptied),
		audit_test(a_flood_costs_others_nothing),
		audit_test(a_loop_over_a_few_denials_loses_none),
		audit_test(followers_add_up_however_slowly_they_read),
		audit_test(a_reader_of_the_past_counts_what_rotates_away),
		audit_test(write_errors_are_counted_and_logging_resumes),
		audit_test(an_agent_without_a_folder_writes_no_file),
		audit_test(agents_share_a_folder),
		audit_test(a_follower_misses_nothing_that_other_agents_write),
		audit_test(numbers_rise_though_the_clock_was_set_back),
		audit_test(readers_have_a_limit_per_user),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
