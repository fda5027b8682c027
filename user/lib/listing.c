// SPDX-License-Identifier: MIT
#include "lib/listing.h"

#include "base/system.h"
#include "protocol/message.h"

int listing_give(struct json_object *json, char **out, struct sbx_error *err)
{
	auto_buffer struct buffer text = { 0 };

	if (!out)
		return 0;
	if (json)
		json_printable(&text, json);
	else
		buffer_add_text(&text, "null");
	if (text.failed)
		return error_memory(err);
	*out = buffer_take(&text);
	return 0;
}

struct json_object *listing_add(struct json_object *list, struct json_object *record)
{
	uint64_t now_us = clock_wall_us(), made_us = field_number(record, "time_us");
	struct json_object *json = json_object_new_object();

	field_set_escaped(json, "path", field_text(record, "origin") ?: "");
	field_set_escaped(json, "policy", field_text(record, "policy") ?: "");
	field_set_number(json, "time_us", made_us);
	field_set_number(json, "age_s",
			 made_us && made_us < now_us ? (now_us - made_us) / 1000000 : 0);
	if (json && json_object_array_add(list, json))
		json_object_put(take_ptr(&json));
	return json;
}

static int compare_times(const void *a, const void *b)
{
	uint64_t first = field_number(*(struct json_object *const *)a, "time_us");
	uint64_t second = field_number(*(struct json_object *const *)b, "time_us");

	return (first > second) - (first < second);
}

int listing_make(enum store_dir which,
		 int (*describe)(const char *id, struct json_object *record, void *list),
		 char **text, struct sbx_error *err)
{
	auto_json struct json_object *list = json_object_new_array();
	int ret = list ? store_dir_visit(which, describe, list, err) : error_memory(err);

	if (ret)
		return ret;
	json_object_array_sort(list, compare_times);
	return listing_give(list, text, err);
}
