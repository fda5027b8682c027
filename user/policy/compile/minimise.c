// SPDX-License-Identifier: MIT
/*
 * Partition refinement. A state is dirty when one of its next states has changed class, and only
 * dirty states are compared again. The largest part of a class that splits keeps the number, so no
 * state changes class more than log N times.
 */
#include <string.h>

#include "policy/compile/automaton.h"

/* A class's states lie together in `order`, the dirty ones first. */
struct block {
	uint32_t start, end;
	uint32_t dirty;
};

struct refiner {
	const struct automaton *automaton;
	uint32_t *classes;
	struct block *blocks;
	uint32_t block_count;
	uint32_t *order, *places;
	uint32_t *sources, *source_starts; /* the states that lead to each state */
	uint32_t *pending, pending_count;  /* classes with dirty states */
	uint32_t *parts, *part_ends, *scratch;
	struct intern signatures;
};

static void index_sources(struct refiner *refiner)
{
	const struct automaton *automaton = refiner->automaton;
	uint32_t *starts = refiner->source_starts;

	for (uint32_t i = 0; i < automaton->state_count; i++)
		starts[automaton->states[i].fallback]++;
	for (uint32_t i = 0; i < automaton->edge_count; i++)
		starts[SBX_CELL_VALUE(automaton->edges[i])]++;
	for (uint32_t i = 0; i < automaton->state_count; i++)
		starts[i + 1] += starts[i];
	for (uint32_t i = 0; i < automaton->state_count; i++) {
		const struct state *state = &automaton->states[i];
		const uint32_t *edges = automaton->edges + state->first_edge;

		refiner->sources[--starts[state->fallback]] = i;
		for (uint32_t j = 0; j < state->edge_count; j++)
			refiner->sources[--starts[SBX_CELL_VALUE(edges[j])]] = i;
	}
}

static void place(struct refiner *refiner, uint32_t state, uint32_t at)
{
	refiner->order[at] = state;
	refiner->places[state] = at;
}

static void make_blocks(struct refiner *refiner)
{
	uint32_t state_count = refiner->automaton->state_count, at = 0;

	for (uint32_t i = 0; i < state_count; i++)
		refiner->blocks[refiner->classes[i]].dirty++;
	for (uint32_t i = 0; i < refiner->block_count; i++) {
		struct block *block = &refiner->blocks[i];

		block->start = block->end = at;
		at += block->dirty;
		if (block->dirty)
			refiner->pending[refiner->pending_count++] = i;
	}
	for (uint32_t i = 0; i < state_count; i++)
		place(refiner, i, refiner->blocks[refiner->classes[i]].end++);
}

static void mark_dirty(struct refiner *refiner, uint32_t state)
{
	struct block *block = &refiner->blocks[refiner->classes[state]];
	uint32_t first_clean = block->start + block->dirty;

	if (refiner->places[state] < first_clean || block->end - block->start == 1)
		return;
	if (!block->dirty++)
		refiner->pending[refiner->pending_count++] = refiner->classes[state];
	place(refiner, refiner->order[first_clean], refiner->places[state]);
	place(refiner, state, first_clean);
}

/*
 * Orders BLOCK's dirty states by where they lead, and returns the number of parts, whose ends are
 * in `part_ends`. The clean states are a last part: no dirty state can be like them.
 */
static uint32_t sort_into_parts(struct refiner *refiner, const struct block *block)
{
	const struct automaton *automaton = refiner->automaton;
	uint32_t signature[256], count, at = block->start;

	intern_clear(&refiner->signatures);
	for (uint32_t i = 0; i < block->dirty; i++) {
		const struct state *state = &automaton->states[refiner->order[block->start + i]];
		size_t size = 1;

		refiner->scratch[i] = refiner->order[block->start + i];
		signature[0] = refiner->classes[state->fallback];
		size += automaton_class_edges(automaton, state, refiner->classes, signature + 1);
		refiner->parts[i] = intern_add(&refiner->signatures, signature, size);
	}
	count = refiner->signatures.count ?: 1;
	memset(refiner->part_ends, 0, count * sizeof(uint32_t));
	for (uint32_t i = 0; i < block->dirty; i++)
		refiner->part_ends[refiner->parts[i]]++;
	for (uint32_t part = 0; part < count; part++) {
		uint32_t size = refiner->part_ends[part];

		refiner->part_ends[part] = at;
		at += size;
	}
	for (uint32_t i = 0; i < block->dirty; i++)
		place(refiner, refiner->scratch[i], refiner->part_ends[refiner->parts[i]]++);
	if (at < block->end)
		refiner->part_ends[count++] = block->end;
	return count;
}

static struct block part_of(const struct refiner *refiner, uint32_t start, uint32_t part)
{
	return (struct block){ part ? refiner->part_ends[part - 1] : start,
			       refiner->part_ends[part] };
}

static void split(struct refiner *refiner, struct block *block)
{
	uint32_t count = sort_into_parts(refiner, block), start = block->start, moved = 0;

	*block = part_of(refiner, start, 0);
	for (uint32_t i = 1; i < count; i++) {
		struct block part = part_of(refiner, start, i);

		if (part.end - part.start > block->end - block->start)
			*block = part;
	}
	for (uint32_t i = 0; i < count; i++) {
		struct block part = part_of(refiner, start, i);

		if (part.start == block->start)
			continue;
		for (uint32_t at = part.start; at < part.end; at++) {
			refiner->classes[refiner->order[at]] = refiner->block_count;
			refiner->scratch[moved++] = refiner->order[at];
		}
		refiner->blocks[refiner->block_count++] = part;
	}
	for (uint32_t i = 0; i < moved; i++) {
		const uint32_t *starts = &refiner->source_starts[refiner->scratch[i]];

		for (uint32_t at = starts[0]; at < starts[1]; at++)
			mark_dirty(refiner, refiner->sources[at]);
	}
}

int automaton_minimise(const struct automaton *automaton, uint32_t *classes, uint32_t class_count)
{
	struct refiner refiner = { automaton, classes, .block_count = class_count };
	uint32_t **arrays[] = { &refiner.order,	  &refiner.places, &refiner.source_starts,
				&refiner.pending, &refiner.parts,  &refiner.part_ends,
				&refiner.scratch, &refiner.sources };
	size_t each = (size_t)automaton->state_count + 1;
	auto_free struct block *blocks = calloc(each + class_count, sizeof(*blocks));
	auto_free uint32_t *room =
		calloc(each * ARRAY_SIZE(arrays) + automaton->edge_count, sizeof(*room));
	bool failed;

	if (!blocks || !room)
		return -ENOMEM;
	refiner.blocks = blocks;
	for (size_t i = 0; i < ARRAY_SIZE(arrays); i++)
		*arrays[i] = room + i * each;
	index_sources(&refiner);
	make_blocks(&refiner);
	while (refiner.pending_count)
		split(&refiner, &blocks[refiner.pending[--refiner.pending_count]]);
	failed = refiner.signatures.failed;
	intern_done(&refiner.signatures);
	return failed ? -ENOMEM : (int)refiner.block_count;
}
