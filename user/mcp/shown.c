// SPDX-License-Identifier: MIT
#include "mcp/shown.h"

#include <sys/param.h>

#include "base/text.h"

#define NOTE_SIZE 64
#define TOO_LONG (SHOWN_MAX + 1)

size_t shown_json_size(struct json_object *json)
{
	auto_buffer struct buffer text = { 0 };

	json_printable(&text, json);
	return text.failed ? TOO_LONG : text.size;
}

size_t shown_size(const char *data, size_t size)
{
	auto_json struct json_object *string = NULL;
	auto_buffer struct buffer valid = { 0 };

	if (size > SHOWN_MAX)
		return TOO_LONG;
	utf8_repair(&valid, data, size);
	string = valid.failed ? NULL : json_object_new_string_len(valid.data, (int)valid.size);
	return string ? shown_json_size(string) : TOO_LONG;
}

/* The size of the longest piece at one end of DATA that fits and splits no character. */
static size_t longest_fit(const char *data, size_t size, size_t room, bool at_end)
{
	size_t low = 0, high = MIN(size, room), best = 0;

	while (low < high) {
		size_t middle = (low + high + 1) / 2;
		size_t from = at_end ? utf8_cut(data, size - middle) : 0;
		size_t to = at_end ? size : utf8_cut(data, middle);

		if (shown_size(data + from, to - from) <= room) {
			low = middle;
			best = to - from;
		} else {
			high = middle - 1;
		}
	}
	return best;
}

size_t shown_start(const char *data, size_t size, size_t room)
{
	return shown_size(data, size) <= room ? size : longest_fit(data, size, room, false);
}

void show_text(struct buffer *out, const char *data, size_t size, size_t room)
{
	size_t half = (MAX(room, NOTE_SIZE) - NOTE_SIZE) / 2, head, tail;

	if (shown_size(data, size) <= room)
		return utf8_repair(out, data, size);
	head = longest_fit(data, size, half, false);
	tail = longest_fit(data + head, size - head, half, true);
	utf8_repair(out, data, head);
	buffer_printf(out, "\n[%zu bytes are left out here]\n", size - head - tail);
	utf8_repair(out, data + size - tail, tail);
}
