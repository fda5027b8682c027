/* SPDX-License-Identifier: MIT */
/* Reading one sandbox's audit records. */
#ifndef SELFTESTS_FEED_H
#define SELFTESTS_FEED_H

#include <json-c/json.h>
#include <sbx.h>

struct feed {
	struct sbx_feed *source;
	struct json_object *record; /* the last one read */
	uint64_t delivered;
	uint64_t lost;
};

void feed_open(struct feed *feed, struct sbx_client *client, const char *sandbox);
/* Waits for a record, and says whether one came. */
bool feed_next(struct feed *feed);
/* Reads until TOTAL denials are delivered or counted as lost, and says whether no more are. */
bool feed_adds_up(struct feed *feed, uint64_t total);
/* A field of the last record, or "". */
const char *feed_field(const struct feed *feed, const char *key);
void feed_close(struct feed *feed);

#endif
