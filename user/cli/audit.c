// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/system.h"
#include "base/units.h"
#include "cli/cli.h"

#define TAIL_DEFAULT 10
#define SUMMARY_DEFAULT 50
#define EVERY_RECORD INT64_MAX
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%"

static const char *text(struct json_object *record, const char *key)
{
	const char *value = field_text(record, key);

	return value && *value ? value : "-";
}

/* Quotes as a shell would, to show where each word ends. */
static void add_word(struct buffer *line, const char *word)
{
	if (*word && !word[strspn(word, PLAIN_CHARACTERS)]) {
		buffer_printf(line, " %s", word);
		return;
	}
	buffer_add_text(line, " '");
	for (; *word; word++)
		buffer_add(line, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
	buffer_add_text(line, "'");
}

static void describe_labels(struct buffer *line, struct json_object *labels)
{
	if (!labels)
		return;
	json_object_object_foreach(labels, key, value)
		buffer_printf(line, " [%s=%s]", key, json_object_get_string(value));
}

static void describe_traffic(struct buffer *line, struct json_object *record)
{
	buffer_printf(line,
		      "connected %s x%" PRIu64 ", sent %" PRIu64 " bytes and received %" PRIu64,
		      text(record, "target"), field_number(record, "connections"),
		      field_number(record, "sent"), field_number(record, "received"));
}

static void describe_start(struct buffer *line, struct json_object *record)
{
	auto_free const char **argv = field_texts(record, "argv");

	buffer_printf(line, "start #%" PRIu64 " in", field_number(record, "command"));
	add_word(line, text(record, "cwd"));
	describe_labels(line, field_get(record, "labels", json_type_object));
	buffer_add_text(line, ":");
	for (size_t i = 0; argv && argv[i]; i++)
		add_word(line, argv[i]);
	if (field_flag(record, "argv_cut"))
		buffer_add_text(line, " (cut)");
}

static void describe_end(struct buffer *line, struct json_object *record)
{
	buffer_printf(line, "end #%" PRIu64 " with %" PRIu64, field_number(record, "command"),
		      field_number(record, "exit_code"));
	if (field_number(record, "signal"))
		buffer_printf(line, " (signal %" PRIu64 ")", field_number(record, "signal"));
	buffer_printf(line, " after %.1f ms",
		      json_object_get_double(json_object_object_get(record, "elapsed_ms")));
}

static void describe_denial(struct buffer *line, struct json_object *record)
{
	buffer_printf(line, "%s[%" PRIu64 "] %s %s %s (%s)", text(record, "comm"),
		      field_number(record, "pid"), text(record, "verdict"), text(record, "op"),
		      text(record, "target"), text(record, "rule"));
	if (field_number(record, "count") > 1)
		buffer_printf(line, " x%" PRIu64, field_number(record, "count"));
}

static void show_record(struct json_object *record)
{
	auto_buffer struct buffer line = { 0 };
	const char *op = text(record, "op");

	if (field_text(record, "verdict"))
		describe_denial(&line, record);
	else if (!strcmp(op, "start"))
		describe_start(&line, record);
	else if (!strcmp(op, "end"))
		describe_end(&line, record);
	else if (!strcmp(op, "connected"))
		describe_traffic(&line, record);
	else if (!strcmp(op, "answer"))
		buffer_printf(&line, "answer \"%s\" to %s %s", text(record, "answer"),
			      text(record, "about"), text(record, "target"));
	else if (!strcmp(op, "lost"))
		buffer_printf(&line, "lost %" PRIu64 " events", field_number(record, "count"));
	else
		buffer_printf(&line, "%s%s by uid %" PRIu64, op,
			      field_flag(record, "live") ? " (live)" : "",
			      field_number(record, "uid"));
	/* The mark comes before any text that a user has chosen. */
	cli_print("%s %s%s %s %s", text(record, "time"), text(record, "sandbox"),
		  field_text(record, "policy_owner") ? "*" : "", text(record, "policy"),
		  line.data ?: "");
}

/* Reads ".123456", if it is there. */
static const char *parse_fraction(const char *at, uint64_t *us)
{
	*us = 0;
	if (*at != '.')
		return at;
	for (uint64_t unit = 100000; *++at >= '0' && *at <= '9'; unit /= 10)
		*us += (*at - '0') * unit;
	return at;
}

static bool day_exists(struct tm tm)
{
	int day = tm.tm_mday;

	tm.tm_sec = 0;
	timegm(&tm);
	return tm.tm_mday == day;
}

/* ISO 8601, from a date alone to all that the log prints. Without a zone it is local time. */
static bool parse_time(const char *given, uint64_t *time_us)
{
	struct tm tm = { .tm_isdst = -1 }, zone = { 0 };
	const char *at = strptime(given, "%Y-%m-%d", &tm);
	const char *end;
	uint64_t us = 0;
	time_t seconds;

	if (at && (*at == 'T' || *at == ' '))
		at = strptime(at + 1, "%H:%M", &tm);
	if (at && *at == ':')
		at = strptime(at + 1, "%S", &tm);
	at = at ? parse_fraction(at, &us) : NULL;
	end = at && *at ? strptime(at, "%z", &zone) : at;
	if (!end || *end || !day_exists(tm))
		return false;
	seconds = *at ? timegm(&tm) - zone.tm_gmtoff : mktime(&tm);
	*time_us = seconds < 0 ? 0 : seconds * 1000000ULL + us;
	return true;
}

static int parse_since(struct cli *cli, uint64_t *time_us)
{
	const char *given = cli->options[OPTION_SINCE];
	uint64_t now_us = clock_wall_us(), ms;
	int ret;

	if (!given || parse_time(given, time_us))
		return 0;
	if (!units_parse_duration(given, &ms, NULL)) {
		*time_us = ms < now_us / 1000 ? now_us - ms * 1000 : 0;
		return 0;
	}
	ret = error_set(cli->err, SBX_ERR_INVALID, "--since: \"%s\" is no time and no duration",
			given);
	error_hint(cli->err,
		   "write it like 10m, 2026-12-25, \"2026-12-25 09:00\" or 2026-12-25T09:00:00Z");
	return ret;
}

/* Also connects. */
static int make_query(struct cli *cli, struct sbx_audit_opts *opts)
{
	*opts = (struct sbx_audit_opts){
		.size = sizeof(*opts),
		.flags = (cli->options[OPTION_FOLLOW] ? SBX_AUDIT_FOLLOW : 0) |
			 (cli->options[OPTION_ALL] ? SBX_AUDIT_ALL : 0),
		.sandbox = cli->options[OPTION_SANDBOX],
		.policy = cli->options[OPTION_POLICY],
	};
	return parse_since(cli, &opts->since_us) ?: cli_connect(cli, false);
}

static int open_feed(struct cli *cli, uint64_t last, struct sbx_feed **feed)
{
	struct sbx_audit_opts opts;
	int ret = make_query(cli, &opts);

	opts.last = last;
	return ret ?: sbx_audit_open(cli->client, &opts, feed, cli->err);
}

static int tail(struct cli *cli)
{
	uint64_t last = cli->options[OPTION_SINCE] ? EVERY_RECORD : TAIL_DEFAULT;
	struct sbx_feed *feed = NULL;
	int ret = cli_number(cli, OPTION_COUNT, &last) ?: open_feed(cli, last, &feed);

	return ret ?: cli_show_feed(cli, feed, show_record);
}

/* Frees FEED. */
static void show_summary(struct json_object *summary)
{
	cli_table(field_get(summary, "groups", json_type_array),
		  (const char *[]){ "count", "last", "verdict", "op", "rule", "target", NULL });
	if (field_number(summary, "others"))
		cli_print("and %" PRIu64 " in rarer groups", field_number(summary, "others"));
	if (field_number(summary, "lost"))
		cli_print("and %" PRIu64 " lost", field_number(summary, "lost"));
}

static int summarise(struct cli *cli)
{
	uint64_t count = SUMMARY_DEFAULT;
	struct sbx_audit_opts opts;
	char *json = NULL;
	int ret = cli_number(cli, OPTION_COUNT, &count) ?: make_query(cli, &opts);

	ret = ret ?: sbx_audit_summary(cli->client, &opts, count, &json, cli->err);
	return ret ?: cli_show(cli, json, show_summary);
}

static int metrics(struct cli *cli)
{
	auto_free char *page = NULL;
	int ret = cli_connect(cli, true) ?: sbx_metrics(cli->client, &page, cli->err);

	if (!ret)
		fputs(page ?: "", stdout);
	return ret;
}

#define FILTERS (TAKES(COUNT) | TAKES(SINCE) | TAKES(SANDBOX) | TAKES(POLICY) | TAKES(JSON))

const struct command audit_commands[] = {
	{ "audit tail", "", "Print the latest denials", tail,
	  FILTERS | TAKES(FOLLOW) | TAKES(ALL) },
	{ "audit summary", "", "Count denials by rule and target", summarise, FILTERS },
	{ "metrics", "", "Print the agent's counts in Prometheus's text format", metrics },
	{ NULL },
};
