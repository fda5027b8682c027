/* SPDX-License-Identifier: MIT */
#ifndef SBX_FUZZ_TARGET_H
#define SBX_FUZZ_TARGET_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What must hold for every input. */
#define require(condition)                                                              \
	do {                                                                            \
		if (!(condition)) {                                                     \
			fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
			abort();                                                        \
		}                                                                       \
	} while (0)

/* For a test's own hot loop, whose branches would only slow and mislead the fuzzer. */
#ifdef __clang__
#define NOT_GUIDING __attribute__((no_sanitize("coverage")))
#else
#define NOT_GUIDING
#endif

/* The input up to its first NUL, which the caller frees. */
static inline char *input_text(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);

	require(text);
	return text;
}

#endif
