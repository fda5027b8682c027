// SPDX-License-Identifier: MIT
#include <string.h>

#include "lib/listing.h"
#include "lib/names.h"
#include "lib/options.h"
#include "lib/sandbox.h"
#include "lib/tally.h"

#define BULK_RECORDS 10000

struct sbx_feed {
	bool unchecked; /* lines are not parsed, for speed; the reader tolerates damaged ones */
	struct connection *conn;
	struct message frame;
	size_t next; /* the index of a record, or the offset of a line */
	char *text;  /* of the last line */
	bool ended;
};

/* Takes REQUEST. */
static int feed_open(struct link *link, struct json_object *request, struct sbx_feed **out,
		     struct sbx_error *err)
{
	auto_json struct json_object *owned = request;
	struct sbx_feed *feed = calloc(1, sizeof(*feed));
	int ret;

	if (!feed)
		return error_memory(err);
	ret = link_open(link, &feed->conn, err)
		      ?: connection_call(feed->conn, take_ptr(&owned), -1, "watching", NULL, err);
	if (ret)
		sbx_feed_free(feed);
	else
		*out = feed;
	return ret;
}

int sbx_audit_open(struct sbx_client *client, const struct sbx_audit_opts *opts,
		   struct sbx_feed **feed, struct sbx_error *err)
{
	struct sbx_audit_opts known = { 0 };
	char id[SBX_ID_LENGTH + 1];
	struct json_object *request;
	int ret = options_take(&known, opts, SBX_AUDIT_FOLLOW | SBX_AUDIT_ALL, err);

	if (ret)
		return ret;
	known.sandbox = names_resolve(client, known.sandbox, id);
	if (known.sandbox && !sandbox_name_check(known.sandbox, NULL)) {
		ret = error_set(err, SBX_ERR_NOT_FOUND, "no sandbox has the name \"%s\" now",
				known.sandbox);
		error_hint(err, "the log knows one that has ended by its ID");
		return ret;
	}
	request = sandbox_request("tail", known.sandbox);
	field_set_text(request, "policy", known.policy);
	field_set_number(request, "last", known.last);
	field_set_flag(request, "follow", known.flags & SBX_AUDIT_FOLLOW);
	/* Escaping the lines for a frame would take longer than reading them. */
	field_set_flag(request, "bulk",
		       known.last > BULK_RECORDS && !(known.flags & SBX_AUDIT_FOLLOW));
	field_set_flag(request, "all", known.flags & SBX_AUDIT_ALL);
	field_set_number(request, "since_us", known.since_us);
	return feed_open(&client->agent, request, feed, err);
}

int sbx_job_watch(struct sbx_sandbox *sandbox, struct sbx_feed **feed, struct sbx_error *err)
{
	return feed_open(&sandbox->worker, message_new("job_watch"), feed, err);
}

int sbx_feed_fd(const struct sbx_feed *feed)
{
	return feed->conn->wire.fd;
}

/* The agent passes the log's lines on without parsing them, so a damaged one shows only here. */
static const char *next_line(struct sbx_feed *feed, struct json_object *text)
{
	size_t left = json_object_get_string_len(text) - feed->next;
	const char *start = json_object_get_string(text) + feed->next;
	const char *end = memchr(start, '\n', left);
	auto_json struct json_object *record = NULL;

	if (!end)
		return NULL;
	feed->next += end + 1 - start;
	free(feed->text);
	feed->text = strndup(start, end - start);
	record = feed->unchecked ? NULL : json_tokener_parse(feed->text ?: "");
	return record || (feed->unchecked && feed->text)
		       ? feed->text
		       : "{\"seq\":0,\"op\":\"lost\",\"count\":1}";
}

static const char *next_record(struct sbx_feed *feed)
{
	struct json_object *records = field_get(feed->frame.json, "records", json_type_array);
	struct json_object *text = field_get(feed->frame.json, "text", json_type_string);

	if (text)
		return next_line(feed, text);
	if (records && feed->next < json_object_array_length(records))
		return json_text(json_object_array_get_idx(records, feed->next++));
	return NULL;
}

static int take_bulk(struct message *frame, struct sbx_error *err)
{
	auto_buffer struct buffer text = { 0 };
	int ret = message_bulk(frame, &text, err);

	if (!ret)
		field_set(frame->json, "text",
			  json_object_new_string_len(text.data ?: "", (int)text.size));
	return ret;
}

int sbx_feed_next(struct sbx_feed *feed, int timeout_ms, const char **json, struct sbx_error *err)
{
	while (!feed->ended) {
		const char *record = next_record(feed);
		int ret;

		if (record) {
			*json = record;
			return 0;
		}
		message_done(&feed->frame);
		feed->next = 0;
		ret = connection_receive(feed->conn, timeout_ms, &feed->frame, err);
		if (ret == -ETIMEDOUT)
			break;
		feed->ended = !ret && message_is(&feed->frame, "done");
		if (!ret && !feed->ended && !message_is(&feed->frame, "lines"))
			ret = message_expect(&feed->frame, "records", err);
		if (!ret && feed->frame.fd_count)
			ret = take_bulk(&feed->frame, err);
		if (ret)
			return ret;
	}
	*json = NULL;
	return feed->ended;
}

void sbx_feed_free(struct sbx_feed *feed)
{
	if (!feed)
		return;
	if (feed->conn) {
		feed->conn->spoiled = true;
		connection_put(feed->conn);
	}
	message_done(&feed->frame);
	free(feed->text);
	free(feed);
}

DEFINE_CLEANUP(struct sbx_feed *, sbx_feed_free)

int sbx_audit_summary(struct sbx_client *client, const struct sbx_audit_opts *given, uint64_t count,
		      char **json, struct sbx_error *err)
{
	auto_cleanup(sbx_feed_free_ptr) struct sbx_feed *feed = NULL;
	auto_cleanup(tally_done) struct tally tally = { 0 };
	auto_json struct json_object *summary = NULL;
	struct sbx_audit_opts opts = { 0 };
	int ret = options_take(&opts, given, 0, err);
	const char *line = NULL;

	opts.size = sizeof(opts);
	opts.last = opts.last ?: INT64_MAX;
	ret = ret ?: sbx_audit_open(client, &opts, &feed, err);
	if (ret)
		return ret;
	feed->unchecked = true;
	while (!(ret = sbx_feed_next(feed, -1, &line, err)))
		if (tally_add(&tally, line ?: ""))
			return error_memory(err);
	if (ret < 0)
		return ret;
	summary = tally_json(&tally, count);
	return summary ? listing_give(summary, json, err) : error_memory(err);
}
