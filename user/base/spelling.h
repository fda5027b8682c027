/* SPDX-License-Identifier: MIT */
/* For errors that say "did you mean". */
#ifndef SBX_BASE_SPELLING_H
#define SBX_BASE_SPELLING_H

#include <stddef.h>

/* Finds the nearest valid spelling: set WORD, zero the rest, and offer each candidate. */
struct spelling {
	const char *word;
	const char *nearest;
	size_t distance;
};
void spelling_offer(struct spelling *spelling, const char *candidate);

#endif
