// SPDX-License-Identifier: MIT
#include "agent/audit/survey.h"

#include <string.h>
#include <uthash.h>

#include "protocol/message.h"

/* For all surveys together, and for one: about 200,000 paths. */
#define ALL_BYTES_MAX (128U << 20)
#define SURVEY_BYTES_MAX (32U << 20)

struct sighting {
	UT_hash_handle hh;
	char texts[]; /* op, target and rule, each with its NUL */
};

static size_t all_bytes;

static bool remember(struct survey *survey, const struct buffer *key)
{
	size_t size = sizeof(struct sighting) + key->size;
	struct sighting *sighting;

	HASH_FIND(hh, survey->sightings, key->data, key->size, sighting);
	if (sighting)
		return true;
	if (survey->bytes + size > SURVEY_BYTES_MAX || all_bytes + size > ALL_BYTES_MAX)
		return false;
	sighting = calloc(1, size);
	if (!sighting)
		return false;
	memcpy(sighting->texts, key->data, key->size);
	HASH_ADD_KEYPTR(hh, survey->sightings, sighting->texts, key->size, sighting);
	survey->bytes += size;
	all_bytes += size;
	return true;
}

bool survey_add(struct survey *survey, const struct denial *denial)
{
	auto_buffer struct buffer key = { 0 };

	if (!survey->on)
		return false;
	if (denial->op) {
		buffer_add_string(&key, denial->op);
		buffer_add_string(&key, denial->target);
		buffer_add_string(&key, denial->rule);
	}
	if (denial->op && !key.failed && remember(survey, &key))
		return denial->allowed;
	survey->lost += denial->count;
	return false;
}

struct json_object *survey_take(struct survey *survey)
{
	static const char *const keys[] = { "op", "target", "rule" };
	struct json_object *list = json_object_new_array(), *item;

	for (const struct sighting *it = survey->sightings; list && it; it = it->hh.next) {
		const char *text = it->texts;

		item = json_object_new_object();
		for (size_t i = 0; i < ARRAY_SIZE(keys); i++, text += strlen(text) + 1)
			field_set_text(item, keys[i], text);
		json_object_array_add(list, item);
	}
	if (list && survey->lost) {
		item = json_object_new_object();
		field_set_text(item, "op", "lost");
		field_set_number(item, "count", survey->lost);
		json_object_array_add(list, item);
	}
	survey_done(survey);
	survey->on = true;
	return list;
}

void survey_done(struct survey *survey)
{
	struct sighting *sighting = survey->sightings, *next;

	HASH_CLEAR(hh, survey->sightings);
	for (; sighting; sighting = next) {
		next = sighting->hh.next;
		free(sighting);
	}
	all_bytes -= survey->bytes;
	*survey = (struct survey){ 0 };
}
