// SPDX-License-Identifier: MIT
#include "base/spelling.h"

#include <string.h>

#define SPELLING_SIZE_MAX 128

static size_t edit_distance(const char *a, const char *b)
{
	size_t a_size = strnlen(a, SPELLING_SIZE_MAX), b_size = strnlen(b, SPELLING_SIZE_MAX);
	size_t row[SPELLING_SIZE_MAX + 1];

	for (size_t j = 0; j <= SPELLING_SIZE_MAX; j++)
		row[j] = j;
	for (size_t i = 0; i < a_size; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 0; j < b_size; j++) {
			size_t change = diagonal + ((a[i] | 0x20) != (b[j] | 0x20));
			size_t gap = (row[j] < row[j + 1] ? row[j] : row[j + 1]) + 1;

			diagonal = row[j + 1];
			row[j + 1] = change < gap ? change : gap;
		}
	}
	return row[b_size];
}

void spelling_offer(struct spelling *spelling, const char *candidate)
{
	size_t distance = edit_distance(spelling->word, candidate);

	if (!spelling->nearest || distance < spelling->distance) {
		spelling->nearest = candidate;
		spelling->distance = distance;
	}
}
