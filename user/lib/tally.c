// SPDX-License-Identifier: MIT
#include "lib/tally.h"

#include <string.h>
#include <uthash.h>

#include "rules/denial.h"

#define TALLY_BYTES_MAX (16U << 20)

static const char *const key_fields[] = { "rule", "target", "op", "verdict" };

struct group {
	uint64_t count;
	char last[RECORD_TIME_SIZE + 1];
	UT_hash_handle hh;
	char key[]; /* the key_fields as JSON, each with its NUL */
};

static int most_frequent_first(const struct group *a, const struct group *b)
{
	if (a->count != b->count)
		return a->count > b->count ? -1 : 1;
	return strcmp(b->last, a->last);
}

/* Keeps the groups that come first, up to BYTES. */
static void shrink(struct tally *tally, size_t bytes)
{
	struct group *group, *next;
	size_t passed = 0;

	tally->bytes = 0;
	HASH_ITER(hh, tally->groups, group, next) {
		passed += sizeof(*group) + group->hh.keylen;
		if (passed <= bytes) {
			tally->bytes = passed;
			continue;
		}
		tally->ungrouped += group->count;
		HASH_DEL(tally->groups, group);
		free(group);
	}
}

static struct group *find_group(struct tally *tally, const struct buffer *key)
{
	struct group *group;

	HASH_FIND(hh, tally->groups, key->data, key->size, group);
	if (group)
		return group;
	if (tally->bytes > TALLY_BYTES_MAX) {
		HASH_SORT(tally->groups, most_frequent_first);
		shrink(tally, TALLY_BYTES_MAX / 2);
	}
	group = calloc(1, sizeof(*group) + key->size);
	if (!group)
		return NULL;
	memcpy(group->key, key->data, key->size);
	HASH_ADD_KEYPTR(hh, tally->groups, group->key, key->size, group);
	tally->bytes += sizeof(*group) + key->size;
	return group;
}

/*
 * Parsing each line would take nine tenths of the time. A search is enough, since quotes inside
 * strings are escaped.
 */
static const char *find_value(const char *line, const char *key)
{
	char label[16] = ",\"";
	const char *at;

	stpcpy(stpcpy(label + 2, key), "\":");
	at = strstr(line, label);
	return at ? at + strlen(label) : "";
}

/* Adds the string at VALUE as it is written, with its quotes. Returns false if it is none. */
static bool add_string(struct buffer *key, const char *value)
{
	const char *end = value;

	if (*value != '"')
		return false;
	while (*(end += 1 + strcspn(end + 1, "\"\\")) == '\\' && end[1])
		end++;
	buffer_add(key, value, end - value);
	buffer_add_string(key, "\"");
	return *end == '"';
}

int tally_add(struct tally *tally, const char *line)
{
	const char *time = find_value(line, "time");
	uint64_t count = strtoull(find_value(line, "count"), NULL, 10);
	struct buffer *key = &tally->key;
	struct group *group;

	buffer_resize(key, 0);
	for (size_t i = 0; i < ARRAY_SIZE(key_fields); i++) {
		if (add_string(key, find_value(line, key_fields[i])))
			continue;
		tally->lost += count && !*find_value(line, "verdict") ? count : 1;
		return 0;
	}
	group = key->failed ? NULL : find_group(tally, key);
	if (!group)
		return -ENOMEM;
	tally->denials += count;
	group->count += count;
	if (strnlen(time, RECORD_TIME_SIZE + 1) > RECORD_TIME_SIZE &&
	    memcmp(time + 1, group->last, RECORD_TIME_SIZE) > 0)
		memcpy(group->last, time + 1, RECORD_TIME_SIZE);
	return 0;
}

static struct json_object *describe(const struct group *group)
{
	struct json_object *json = json_object_new_object();
	const char *text = group->key;

	field_set_number(json, "count", group->count);
	field_set_text(json, "last", group->last);
	for (size_t i = 0; i < ARRAY_SIZE(key_fields); i++, text += strlen(text) + 1)
		field_set(json, key_fields[i], json_tokener_parse(text));
	return json;
}

struct json_object *tally_json(struct tally *tally, uint64_t count)
{
	struct json_object *json = json_object_new_object();
	struct json_object *list = json_object_new_array();
	uint64_t others = tally->ungrouped;

	HASH_SORT(tally->groups, most_frequent_first);
	for (const struct group *group = tally->groups; group; group = group->hh.next) {
		if (list && json_object_array_length(list) < count)
			json_object_array_add(list, describe(group));
		else
			others += group->count;
	}
	field_set(json, "groups", list);
	field_set_number(json, "denials", tally->denials);
	field_set_number(json, "others", others);
	field_set_number(json, "lost", tally->lost);
	return json;
}

void tally_done(struct tally *tally)
{
	shrink(tally, 0);
	buffer_done(&tally->key);
}
