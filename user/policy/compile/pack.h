/* SPDX-License-Identifier: MIT */
/* Interleaving the states of a minimised automaton in a table's cells. */
#ifndef SBX_POLICY_COMPILE_PACK_H
#define SBX_POLICY_COMPILE_PACK_H

#include "policy/compile/automaton.h"

/* The minimal automaton: each class of equivalent states is one state. */
struct quotient {
	const struct automaton *automaton;
	uint32_t *classes;  /* by state */
	uint32_t *members;  /* by class: one of its states */
	uint32_t *verdicts; /* by class: the index in the table */
	uint32_t count;
};

/*
 * Fills an empty TABLE with a zeroed header and the cells, and returns the start's offset, or
 * -E2BIG if they do not fit, or -ENOMEM.
 */
int pack_cells(const struct quotient *quotient, struct buffer *table, uint32_t *last_sink);

#endif
