// SPDX-License-Identifier: MIT
#include "feed.h"

#include <inttypes.h>

#include "tests/support/tap.h"

/* Only a failing run waits this long, and only once. */
#define PATIENCE_MS 20000
#define PATIENCE_LEFT_MS 500

void feed_open(struct feed *feed, struct sbx_client *client, const char *sandbox)
{
	const struct sbx_audit_opts opts = {
		.size = sizeof(opts),
		.flags = SBX_AUDIT_FOLLOW,
		.sandbox = sandbox,
	};
	struct sbx_error err;

	*feed = (struct feed){ 0 };
	if (sbx_audit_open(client, &opts, &feed->source, &err))
		tap_bail("cannot follow the audit records: %s", err.message);
}

static bool read_record(struct feed *feed, int timeout_ms)
{
	const struct json_object *count;
	const char *text = NULL;
	struct sbx_error err;

	if (sbx_feed_next(feed->source, timeout_ms, &text, &err) < 0)
		tap_bail("cannot read an audit record: %s", err.message);
	if (!text)
		return false;
	json_object_put(feed->record);
	feed->record = json_tokener_parse(text);
	if (!feed->record)
		tap_bail("an audit record is not JSON: %s", text);
	count = json_object_object_get(feed->record, "count");
	*(strcmp(feed_field(feed, "op"), "lost") ? &feed->delivered : &feed->lost) +=
		count ? json_object_get_uint64(count) : 1;
	return true;
}

bool feed_next(struct feed *feed)
{
	static int timeout_ms = PATIENCE_MS;

	if (read_record(feed, timeout_ms))
		return true;
	timeout_ms = PATIENCE_LEFT_MS;
	return false;
}

bool feed_adds_up(struct feed *feed, uint64_t total)
{
	while (feed->delivered + feed->lost < total ? feed_next(feed) : read_record(feed, 0))
		;
	tap_note("%" PRIu64 " delivered and %" PRIu64 " lost", feed->delivered, feed->lost);
	return feed->delivered + feed->lost == total;
}

const char *feed_field(const struct feed *feed, const char *key)
{
	return json_object_get_string(json_object_object_get(feed->record, key)) ?: "";
}

void feed_close(struct feed *feed)
{
	json_object_put(take_ptr(&feed->record));
	sbx_feed_free(take_ptr(&feed->source));
}
