// SPDX-License-Identifier: MIT
/*
 * Whatever the validator accepts must be safe to walk and to name rules from. An input is:
 *
 *   CELLS VERDICTS NET_RULES CUT    the sizes of a table of zeros, and how many bytes it lacks
 *   INDEX=VALUE ...                 words to overwrite, the header's too
 *   TEXT                            a line for each rule
 */
#include "rules/table.h"
#include "base/buffer.h"
#include "support/target.h"
#include "support/tour.h"

static uint32_t next_number(char **text)
{
	*text += strcspn(*text, "-0123456789");
	*text += **text == '-' && !strspn(*text + 1, "0123456789");
	return strtoul(*text, text, 0);
}

static uint32_t add_zeros(struct buffer *table, size_t words)
{
	char *end = buffer_reserve(table, words * 4);

	require(end);
	memset(end, 0, words * 4);
	buffer_resize(table, table->size + words * 4);
	return table->size / 4;
}

static void build(struct buffer *table, char *text)
{
	struct sbx_table_header header = { SBX_TABLE_VERSION, .start = SBX_TABLE_HEADER_WORDS + 1 };
	char *sizes = strsep(&text, "\n"), *edits = strsep(&text, "\n");

	header.verdicts = add_zeros(table, SBX_TABLE_HEADER_WORDS + next_number(&sizes) % 1024);
	header.verdict_count = next_number(&sizes) % 16;
	header.net_rules = add_zeros(table, (size_t)header.verdict_count * SBX_VERDICT_WORDS);
	header.net_rule_count = next_number(&sizes) % 16;
	header.texts = add_zeros(table, (size_t)header.net_rule_count * SBX_NET_RULE_WORDS);
	for (; text && *text; header.text_count++)
		buffer_add_string(table, strsep(&text, "\n"));
	buffer_add(table, "\0\0\0", -table->size % 4);
	header.words = table->size / 4;
	memcpy(table->data, &header, sizeof(header));
	while (edits && *edits) {
		uint32_t index = next_number(&edits) % header.words;

		((uint32_t *)table->data)[index] = next_number(&edits);
	}
	buffer_resize(table, table->size - next_number(&sizes) % table->size);
}

static void blame(void *table, const char *path)
{
	const struct sbx_table_header *header = table;

	table_lookup(table, path, strlen(path));
	for (unsigned int rights = 0xff; rights; rights &= rights - 1)
		require(table_blame(table, path, strlen(path), rights) <= header->text_count);
}

static void use(uint32_t *table, size_t size)
{
	const struct sbx_table_header *header = (const void *)table;
	const struct sbx_net_rule *ranges = (const void *)(table + header->net_rules);
	auto_free const char **texts = table_texts(table);

	require(texts);
	for (uint32_t rule = 1; rule <= header->text_count; rule++)
		require(texts[rule] + strlen(texts[rule]) < (const char *)table + size);
	for (uint32_t i = 0; i < header->net_rule_count; i++)
		require(ranges[i].rule <= header->text_count);
	table_tour(table, blame, table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = input_text(data, size);
	auto_buffer struct buffer built = { 0 };
	auto_free uint32_t *table = NULL;
	struct sbx_error err = { 0 };

	build(&built, text);
	/* With no room to spare, a read past the end is caught. */
	table = malloc(built.size);
	require(table);
	memcpy(table, built.data, built.size);
	if (table_validate(table, built.size, &err))
		require(err.code && err.message[0]);
	else
		use(table, built.size);
	return 0;
}
