/* SPDX-License-Identifier: MIT */
/* Seeded numbers that are the same with every C library. */
#ifndef SBX_TESTS_RANDOM_H
#define SBX_TESTS_RANDOM_H

#include <stdint.h>

#include "base/cleanup.h"

static inline uint32_t random_below(uint64_t *seed, uint64_t bound)
{
	*seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*seed >> 32) * bound >> 32;
}

#define random_item(seed, array) ((array)[random_below(seed, ARRAY_SIZE(array))])

#endif
