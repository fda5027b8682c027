/* SPDX-License-Identifier: MIT */
/* Paths that take a table's transitions, which random ones would seldom do. */
#ifndef SBX_FUZZ_TOUR_H
#define SBX_FUZZ_TOUR_H

#include <stdint.h>

/* Calls VISIT with a path for each transition of the first states of a validated TABLE. */
void table_tour(const uint32_t *table, void (*visit)(void *context, const char *path),
		void *context);

#endif
