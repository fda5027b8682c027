// SPDX-License-Identifier: MIT
#include "rules/table.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"

static const struct sbx_table_header *header_of(const uint32_t *table)
{
	return (const struct sbx_table_header *)table;
}

static const char *check_layout(const struct sbx_table_header *header, size_t size)
{
	if (header->version != SBX_TABLE_VERSION)
		return "it comes from another version of sbx";
	if (header->flags & ~SBX_TABLE_FLAGS)
		return "it has unknown flags";
	if (header->words != size / 4)
		return "its size is not the one in its header";
	if (header->verdicts <= SBX_TABLE_HEADER_WORDS + 256 ||
	    header->verdicts + (uint64_t)header->verdict_count * SBX_VERDICT_WORDS !=
		    header->net_rules ||
	    header->net_rules + (uint64_t)header->net_rule_count * SBX_NET_RULE_WORDS !=
		    header->texts ||
	    header->texts > header->words)
		return "its parts do not follow each other";
	if (header->net_rule_count > SBX_NET_RULES_MAX || header->text_count >= SBX_BLAME_AT_END)
		return "it has too many rules";
	if (header->start <= SBX_TABLE_HEADER_WORDS || header->start >= header->verdicts - 255)
		return "its first state lies outside its cells";
	return NULL;
}

static const char *check_cells(const uint32_t *table)
{
	uint32_t end = header_of(table)->verdicts;

	for (uint32_t at = SBX_TABLE_HEADER_WORDS; at < end; at++)
		if (SBX_CELL_VALUE(table[at]) >= end - 255)
			return "a state lies outside its cells";
	return NULL;
}

/* Follows STATE's fallbacks, but none twice. */
static bool reaches_header(const uint32_t *table, uint32_t state, uint8_t *seen)
{
	while (state > SBX_TABLE_HEADER_WORDS && !(seen[state / 8] >> state % 8 & 1)) {
		seen[state / 8] |= 1U << state % 8;
		state = SBX_CELL_VALUE(table[state]);
	}
	return state <= SBX_TABLE_HEADER_WORDS;
}

/* The header's words are not bounded like cells: from there a walk could enter another table. */
static const char *check_states(const uint32_t *table, uint8_t *seen)
{
	const struct sbx_table_header *header = header_of(table);
	bool strays = reaches_header(table, header->start, seen);

	for (uint32_t at = SBX_TABLE_HEADER_WORDS; !strays && at < header->verdicts; at++)
		if (SBX_CELL_LABEL(table[at]))
			strays = reaches_header(table, SBX_CELL_VALUE(table[at]), seen);
	return strays ? "a state lies in its header" : NULL;
}

static const char *check_rules(const uint32_t *table)
{
	const struct sbx_table_header *header = header_of(table);
	const struct sbx_verdict *verdicts = (const void *)(table + header->verdicts);
	const struct sbx_net_rule *ranges = (const void *)(table + header->net_rules);

	for (uint32_t i = 0; i < header->verdict_count; i++)
		for (int bit = 0; bit < SBX_BLAMED_RIGHTS; bit++)
			if ((verdicts[i].blame[bit] & ~SBX_BLAME_AT_END) > header->text_count)
				return "a verdict names a rule that does not exist";
	for (uint32_t i = 0; i < header->net_rule_count; i++)
		if (ranges[i].kind > SBX_NET_LISTEN || ranges[i].rule > header->text_count ||
		    ranges[i].port_min > ranges[i].port_max)
			return "a network rule is malformed";
	return NULL;
}

static const char *check_texts(const uint32_t *table)
{
	const struct sbx_table_header *header = header_of(table);
	const char *at = (const char *)(table + header->texts);
	const char *end = (const char *)(table + header->words);

	for (uint32_t i = 0; i < header->text_count; i++) {
		at = memchr(at, '\0', end - at);
		if (!at)
			return "a rule lacks its text";
		at++;
	}
	return end - at >= 4 || memcmp(at, "\0\0\0", end - at) != 0 ? "it has trailing bytes"
								    : NULL;
}

int table_validate(const uint32_t *table, size_t size, struct sbx_error *err)
{
	auto_free uint8_t *seen = NULL; /* a bit for each word */
	const char *fault;

	if (size / 4 > SBX_TABLE_WORDS_MAX)
		return error_set(err, SBX_ERR_LIMIT, "the compiled policy is larger than %u MiB",
				 SBX_TABLE_WORDS_MAX >> 18);
	seen = calloc(size / 32 + 1, 1);
	if (!seen)
		return error_memory(err);
	if (size < sizeof(struct sbx_table_header) || size % 4)
		fault = "it is cut short";
	else
		fault = check_layout(header_of(table), size);
	fault = fault ?: check_cells(table);
	fault = fault ?: check_states(table, seen);
	fault = fault ?: check_rules(table);
	fault = fault ?: check_texts(table);
	if (fault)
		return error_set(err, SBX_ERR_INVALID, "the compiled policy is invalid: %s", fault);
	return 0;
}

static uint32_t step(const uint32_t *table, uint32_t state, unsigned char byte)
{
	uint32_t cell = table[state + byte];

	return SBX_CELL_VALUE(SBX_CELL_LABEL(cell) == byte ? cell : table[state]);
}

static struct sbx_verdict verdict_of(const uint32_t *table, uint32_t state)
{
	const struct sbx_table_header *header = header_of(table);
	const struct sbx_verdict *verdicts = (const void *)(table + header->verdicts);

	if (SBX_CELL_VALUE(table[state - 1]) >= header->verdict_count)
		return (struct sbx_verdict){ .denied = UINT16_MAX };
	return verdicts[SBX_CELL_VALUE(table[state - 1])];
}

struct sbx_verdict table_lookup(const uint32_t *table, const char *path, size_t size)
{
	uint32_t state = header_of(table)->start;

	for (size_t i = 0; i < size && state > header_of(table)->last_sink; i++)
		state = step(table, state, path[i]);
	return verdict_of(table, state);
}

struct blame {
	unsigned int lasting[SBX_BLAMED_RIGHTS];
	unsigned int in_name[SBX_BLAMED_RIGHTS]; /* void once another name follows */
};

/* The user's rules are numbered before the presets', so the lowest number is the one to name. */
static unsigned int lowest(unsigned int one, unsigned int other)
{
	return one && (!other || one < other) ? one : other;
}

static void note_blame(struct blame *blame, const struct sbx_verdict *verdict, bool name_ends)
{
	for (int bit = 0; bit < SBX_BLAMED_RIGHTS; bit++) {
		unsigned int rule = verdict->blame[bit];
		unsigned int *kept = rule & SBX_BLAME_AT_END ? blame->in_name : blame->lasting;

		if (name_ends || verdict->blame_early >> bit & 1)
			kept[bit] = lowest(kept[bit], rule & ~SBX_BLAME_AT_END);
	}
}

static unsigned int blamed_for(const struct blame *blame, unsigned int right)
{
	int bit = __builtin_ctz(right);

	return bit < SBX_BLAMED_RIGHTS ? lowest(blame->lasting[bit], blame->in_name[bit]) : 0;
}

unsigned int table_blame(const uint32_t *table, const char *path, size_t size, unsigned int rights)
{
	uint32_t state = header_of(table)->start;
	struct sbx_verdict verdict = verdict_of(table, state);
	struct blame blame = { 0 };
	unsigned int right;

	for (size_t i = 0; i < size; i++) {
		note_blame(&blame, &verdict, path[i] == '/');
		if (path[i] == '/')
			memset(blame.in_name, 0, sizeof(blame.in_name));
		state = step(table, state, path[i]);
		verdict = verdict_of(table, state);
	}
	note_blame(&blame, &verdict, true);
	rights &= verdict.denied;
	if (!rights)
		return 0;
	right = 1U << __builtin_ctz(rights);
	/* The rule that takes READ takes every right, and one that takes FILL takes SYMLINK. */
	if (right & (SBX_RIGHT_DEV_WRITE | SBX_BLAMED_AS_WRITE) ||
	    (right == SBX_RIGHT_SYMLINK && verdict.denied & SBX_RIGHT_FILL))
		right = SBX_RIGHT_WRITE;
	return lowest(blamed_for(&blame, SBX_RIGHT_READ), blamed_for(&blame, right));
}

const char **table_texts(const uint32_t *table)
{
	const struct sbx_table_header *header = header_of(table);
	const char **texts = calloc(header->text_count + 1, sizeof(*texts));
	const char *at = (const char *)(table + header->texts);

	for (uint32_t rule = 1; texts && rule <= header->text_count; rule++) {
		texts[rule] = at;
		at += strlen(at) + 1;
	}
	return texts;
}

const struct sbx_net_rule *table_find_net_rule(const uint32_t *table, bool listens,
					       const struct in6_addr *address, uint16_t port)
{
	const struct sbx_table_header *header = header_of(table);
	const struct sbx_net_rule *rules = (const struct sbx_net_rule *)(table + header->net_rules);
	const struct sbx_net_rule *allowing = NULL;

	for (const struct sbx_net_rule *rule = rules; rule < rules + header->net_rule_count;
	     rule++) {
		uint32_t differs = 0;

		for (int i = 0; !listens && i < 4; i++)
			differs |= (address->s6_addr32[i] ^ rule->address[i]) & rule->mask[i];
		if (differs || port < rule->port_min || port > rule->port_max ||
		    (rule->kind == SBX_NET_LISTEN) != listens)
			continue;
		if (rule->kind == SBX_NET_DENY)
			return rule;
		allowing = rule;
	}
	return allowing;
}
