// SPDX-License-Identifier: MIT
#include "trial.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "differences.h"

static const char *error_name(long result)
{
	return result < 0 ? strerrorname_np(-result) ?: "an unknown error" : "success";
}

static bool result_is(long result, int error, const char *where)
{
	if (error ? result == -error : result >= 0)
		return true;
	tap_note("%s: expected %s, got %s", where, error_name(-error), error_name(result));
	return false;
}

static char *expected_target(const struct trial *trial)
{
	const char *target = trial->outcome.target ?: trial->call.path;
	auto_free char *workspace = getcwd(NULL, 0);

	if (!strncmp(target, "./", 2))
		return format_text("%s%s", workspace, target + 1);
	return format_text("%s", target);
}

static char *describe_record(const struct feed *feed)
{
	return format_text("%s %s %s (%s)", feed_field(feed, "verdict"), feed_field(feed, "op"),
			   feed_field(feed, "target"), feed_field(feed, "rule"));
}

static bool record_matches(const struct probe *probe, const struct outcome *outcome,
			   const char *target)
{
	const struct feed *feed = &probe->feed;
	const char *reported = feed_field(feed, "target");

	return !strcmp(feed_field(feed, "op"), outcome->op) &&
	       !strcmp(feed_field(feed, "rule"), outcome->rule) &&
	       !strcmp(feed_field(feed, "verdict"), outcome->error ? "deny" : "would_deny") &&
	       !(strchr(target, '*') ? fnmatch(target, reported, 0) : strcmp(target, reported)) &&
	       !strcmp(feed_field(feed, "comm"), "probe") &&
	       strtoul(feed_field(feed, "uid"), NULL, 10) == probe->uid;
}

/* In audit mode a call goes on after its first report, and later hooks may repeat that. */
static bool is_echo(const struct feed *feed, const char *previous)
{
	auto_free char *record = describe_record(feed);

	return !strcmp(feed_field(feed, "verdict"), "would_deny") && !strcmp(record, previous);
}

static void note_record(const struct feed *feed)
{
	tap_note("unexpected: %.600s",
		 json_object_to_json_string_ext(feed->record, JSON_C_TO_STRING_NOSLASHESCAPE));
}

/* Reads up to the expected record, so that one failure does not spill into the next trial. */
static bool is_reported(struct probe *probe, const struct trial *trial)
{
	auto_free char *previous = describe_record(&probe->feed);
	auto_free char *target = expected_target(trial);
	bool alone = true;

	while (feed_next(&probe->feed)) {
		if (record_matches(probe, &trial->outcome, target))
			return alone;
		if (!is_echo(&probe->feed, previous)) {
			note_record(&probe->feed);
			alone = false;
		}
	}
	tap_note("not reported: %s %.300s (%s)", trial->outcome.op, target, trial->outcome.rule);
	return false;
}

void trial_run(struct probe *probe, const struct trial *trial)
{
	const struct call *control = trial->control.function ? &trial->control : &trial->call;
	const struct outcome expected = difference_apply(trial->name, trial->outcome);
	const struct outcome *outcome = &expected;
	bool passed = result_is(probe_call(probe, &trial->call), outcome->error, "in the sandbox");

	if (passed && outcome->op)
		passed = is_reported(probe, &(struct trial){ trial->name, trial->call, expected });
	if (passed && outcome->error)
		passed = result_is(control->function(control), 0, "outside");
	tap_result(passed, "%s: %s", trial->name,
		   !outcome->error && outcome->op ? "would_deny" : error_name(-outcome->error));
}

void trials_run_count(struct probe *probe, const struct trial *trials, size_t count)
{
	for (size_t i = 0; i < count; i++)
		trial_run(probe, &trials[i]);
}

void trials_finish(struct probe *probe)
{
	auto_free char *previous = describe_record(&probe->feed);
	struct feed *feed = &probe->feed;
	uint64_t total = probe_end(probe);
	bool passed = true;

	while (feed->delivered + feed->lost < total && feed_next(feed)) {
		if (!is_echo(feed, previous)) {
			note_record(feed);
			passed = false;
		}
	}
	tap_result(passed && feed->delivered == total && !feed->lost,
		   "the result has the same denials and no others");
	probe_free(probe);
}
