// SPDX-License-Identifier: MIT
#include "policy/compile/pack.h"

#include <string.h>

/* Holes further back than this are given up, which keeps packing linear. */
#define SEARCH_WINDOW 512

struct packer {
	uint64_t *used; /* a bit for each word of the table */
	uint32_t top;	/* the highest state so far */
};

/* The 64 bits from AT on. */
static uint64_t used_from(const struct packer *packer, uint32_t at)
{
	const uint64_t *word = packer->used + at / 64;

	return at % 64 ? word[0] >> at % 64 | word[1] << (64 - at % 64) : word[0];
}

static void take(struct packer *packer, uint32_t at)
{
	packer->used[at / 64] |= 1ULL << at % 64;
}

/* Takes the first offset at which a state with EDGES fits, trying 64 at a time. */
static uint32_t place(struct packer *packer, const uint32_t *edges, size_t count)
{
	uint32_t at = SBX_TABLE_HEADER_WORDS + 1;
	uint64_t clashes;

	if (packer->top > at + SEARCH_WINDOW)
		at = packer->top - SEARCH_WINDOW;
	for (;; at += 64) {
		clashes = used_from(packer, at - 1) | used_from(packer, at);
		for (size_t i = 0; i < count && ~clashes; i++)
			clashes |= used_from(packer, at + SBX_CELL_LABEL(edges[i]));
		if (~clashes)
			break;
	}
	at += __builtin_ctzll(~clashes);
	take(packer, at - 1);
	take(packer, at);
	for (size_t i = 0; i < count; i++)
		take(packer, at + SBX_CELL_LABEL(edges[i]));
	if (at > packer->top)
		packer->top = at;
	return at;
}

static const struct state *member_of(const struct quotient *quotient, uint32_t number)
{
	return &quotient->automaton->states[quotient->members[number]];
}

static size_t edges_of(const struct quotient *quotient, uint32_t number, uint32_t *edges)
{
	return automaton_class_edges(quotient->automaton, member_of(quotient, number),
				     quotient->classes, edges);
}

static void write_state(const struct quotient *quotient, const uint32_t *offsets, uint32_t number,
			uint32_t *table)
{
	uint32_t edges[256], *cells = table + offsets[number];
	size_t count = edges_of(quotient, number, edges);

	cells[-1] = SBX_CELL(quotient->verdicts[number], 0);
	cells[0] = SBX_CELL(offsets[quotient->classes[member_of(quotient, number)->fallback]], 0);
	for (size_t i = 0; i < count; i++)
		cells[SBX_CELL_LABEL(edges[i])] =
			SBX_CELL(offsets[SBX_CELL_VALUE(edges[i])], SBX_CELL_LABEL(edges[i]));
}

/* Sinks have two cells each and leave no hole, so every state placed after them lies above them. */
static int place_states(const struct quotient *quotient, bool sinks, struct packer *packer,
			uint32_t *offsets)
{
	for (uint32_t number = 0; number < quotient->count; number++) {
		bool loops = quotient->classes[member_of(quotient, number)->fallback] == number;
		uint32_t edges[256];
		size_t count;

		if (offsets[number] || (sinks && !loops))
			continue;
		count = edges_of(quotient, number, edges);
		if (!sinks || !count)
			offsets[number] = place(packer, edges, count);
		if (packer->top > SBX_TABLE_WORDS_MAX)
			return -E2BIG;
	}
	return 0;
}

int pack_cells(const struct quotient *quotient, struct buffer *table, uint32_t *last_sink)
{
	/* A state lands at most 257 words after the top, and the search reads 384 beyond that. */
	size_t most = (size_t)quotient->count * 257;
	size_t bits = (most < SBX_TABLE_WORDS_MAX ? most : SBX_TABLE_WORDS_MAX) + 1024;
	auto_free uint32_t *offsets = calloc(quotient->count, sizeof(*offsets));
	auto_free uint64_t *used = calloc(bits / 64, sizeof(*used));
	struct packer packer = { used };
	size_t size;
	char *words;

	if (!offsets || !used)
		return -ENOMEM;
	if (place_states(quotient, true, &packer, offsets))
		return -E2BIG;
	*last_sink = packer.top;
	if (place_states(quotient, false, &packer, offsets))
		return -E2BIG;
	size = (packer.top + 256) * sizeof(uint32_t);
	words = buffer_reserve(table, size);
	if (!words)
		return -ENOMEM;
	memset(words, 0, size);
	buffer_resize(table, size);
	for (uint32_t number = 0; number < quotient->count; number++)
		write_state(quotient, offsets, number, (uint32_t *)words);
	return (int)offsets[quotient->classes[0]];
}
