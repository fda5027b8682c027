/* SPDX-License-Identifier: MIT */
/* A deterministic automaton over the bytes of a path. State 0 is the start. */
#ifndef SBX_POLICY_COMPILE_AUTOMATON_H
#define SBX_POLICY_COMPILE_AUTOMATON_H

#include "policy/compile/intern.h"
#include "policy/policy.h"

struct state {
	uint32_t fallback; /* the next state for every byte without an edge */
	uint32_t first_edge;
	uint16_t edge_count;
	bool fresh; /* just after a slash, where no path but the root's ends */
	uint32_t verdict;
};

struct automaton {
	struct state *states;
	uint32_t state_count;
	uint32_t *edges; /* as cells: SBX_CELL(next state, byte), by rising byte within a state */
	uint32_t edge_count;
	struct intern verdicts; /* of struct sbx_verdict, with `subtree` left 0 */
};

/* Fills a zeroed AUTOMATON, which needs automaton_done() after a failure too. */
int automaton_build(struct automaton *automaton, const struct policy *policy,
		    struct sbx_error *err);
void automaton_done(struct automaton *automaton);

/*
 * CLASSES holds a number below CLASS_COUNT for each state. Splits these classes until two states
 * share one exactly if no path tells them apart. Returns the new count, or -ENOMEM.
 */
int automaton_minimise(const struct automaton *automaton, uint32_t *classes, uint32_t class_count);

/* Writes the edges of STATE that still differ from its fallback between CLASSES. Up to 255. */
static inline size_t automaton_class_edges(const struct automaton *automaton,
					   const struct state *state, const uint32_t *classes,
					   uint32_t *out)
{
	size_t count = 0;

	for (uint32_t i = 0; i < state->edge_count; i++) {
		uint32_t edge = automaton->edges[state->first_edge + i];
		uint32_t next = classes[SBX_CELL_VALUE(edge)];

		if (next != classes[state->fallback])
			out[count++] = SBX_CELL(next, SBX_CELL_LABEL(edge));
	}
	return count;
}

#endif
