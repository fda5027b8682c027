// SPDX-License-Identifier: MIT
#include "policy/agents/toml.h"

#include <string.h>

#define INLINE_DEPTH_MAX 16

/* Stands at a table's header, or at a key with its value. */
struct reader {
	const char *rest;
	struct buffer text; /* without comments */
	struct buffer name; /* a key's starts with its table's */
	size_t table_size;
};

static void reader_done(struct reader *reader)
{
	buffer_done(&reader->text);
	buffer_done(&reader->name);
}

/* The size of the string that starts at TEXT, or else 1. */
static size_t token_size(const char *text)
{
	const char quote = *text;
	size_t quotes, at;

	if (quote != '"' && quote != '\'')
		return 1;
	quotes = text[1] == quote && text[2] == quote ? 3 : 1;
	for (at = quotes; text[at] && strncmp(text + at, text, quotes) != 0; at++)
		at += quote == '"' && text[at] == '\\' && text[at + 1];
	/* A long string's content may end in quotes. */
	while (text[at] == quote)
		at++;
	return at;
}

/* Adds the name at TEXT, and returns where it ends. */
static const char *add_name(struct buffer *name, const char *text)
{
	if (name->size)
		buffer_add_text(name, ".");
	while (*text && !strchr("=]}", *text)) {
		const char *end = text + token_size(text);

		for (; text < end; text++)
			if (!strchr("[\"' \t\r\n", *text))
				buffer_add(name, text, 1);
	}
	return text;
}

static void cut(struct buffer *buffer, size_t size)
{
	if (buffer->size > size)
		buffer_resize(buffer, size);
}

static bool read_entry(struct reader *reader)
{
	const char *at = reader->rest;
	int depth = 0;

	cut(&reader->text, 0);
	while (*at && (*at != '\n' || depth > 0 || !reader->text.size)) {
		size_t size = *at == '#' ? strcspn(at, "\n") : token_size(at);

		depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
		if (*at != '#' && (reader->text.size || !strchr(" \t\r\n", *at)))
			buffer_add(&reader->text, at, size);
		at += size;
	}
	reader->rest = at;
	if (!reader->text.size || reader->text.failed)
		return false;
	cut(&reader->name, *reader->text.data == '[' ? 0 : reader->table_size);
	add_name(&reader->name, reader->text.data);
	if (*reader->text.data == '[')
		reader->table_size = reader->name.size;
	return !reader->name.failed;
}

bool toml_has(const char *text, const char *name)
{
	auto_cleanup(reader_done) struct reader reader = { text };

	while (read_entry(&reader))
		if (!strcmp(reader.name.data ?: "", name))
			return true;
	return false;
}

/* Tries the entry's own name, and that of each key in its inline tables. */
static bool is_dropped(struct reader *reader, bool (*drops)(const char *name))
{
	struct {
		bool is_table;
		size_t name_size;
	} open[INLINE_DEPTH_MAX];
	struct buffer *name = &reader->name;
	const char *at = reader->text.data;
	size_t depth = 0;

	while (!drops(name->data ?: "")) {
		bool starts_key;

		if (!*at)
			return false;
		if ((*at == '{' || *at == '[') && depth == INLINE_DEPTH_MAX)
			return true;
		if (*at == '{' || *at == '[')
			open[depth++] = (typeof(*open)){ *at == '{', name->size };
		else if ((*at == '}' || *at == ']') && depth)
			cut(name, open[--depth].name_size);
		starts_key = (*at == '{' || *at == ',') && depth && open[depth - 1].is_table;
		at += token_size(at);
		if (starts_key) {
			cut(name, open[depth - 1].name_size);
			at = add_name(name, at);
		}
	}
	return true;
}

void toml_copy(const char *text, bool (*drops)(const char *name), struct buffer *out)
{
	auto_cleanup(reader_done) struct reader reader = { text };

	while (read_entry(&reader))
		if (!is_dropped(&reader, drops))
			buffer_printf(out, "%s\n", reader.text.data);
	out->failed |= reader.text.failed || reader.name.failed;
}

void toml_add(struct buffer *text, const char *table, const char *entries)
{
	auto_cleanup(reader_done) struct reader reader = { text->data ?: "" };
	auto_buffer struct buffer result = { 0 };
	bool found = false;

	while (!found && read_entry(&reader))
		found = !strcmp(reader.name.data ?: "", table);
	if (found && *reader.text.data != '[')
		return;
	if (found) {
		buffer_add(&result, text->data, reader.rest - text->data);
		buffer_printf(&result, "\n%s%s", entries, reader.rest);
	} else {
		/* A header would clash with the user's dotted keys. */
		for (const char *line = entries; *line; line += strcspn(line, "\n") + 1)
			buffer_printf(&result, "%s.%.*s\n", table, (int)strcspn(line, "\n"), line);
		buffer_add_text(&result, text->data ?: "");
	}
	result.failed |= text->failed;
	buffer_done(text);
	*text = result;
	result = (struct buffer){ 0 };
}
