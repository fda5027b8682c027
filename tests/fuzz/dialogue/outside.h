/* SPDX-License-Identifier: MIT */
/* The linker diverts the calls that outside.wrap names. These stand-ins serve both servers. */
#ifndef SBX_FUZZ_OUTSIDE_H
#define SBX_FUZZ_OUTSIDE_H

#include <stdbool.h>

#include "../support/target.h"

/* Declares the stand-in for a function of outside.wrap, and begins its definition. */
#define STAND_IN(type, name, ...)                                   \
	type stand_in_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
	type stand_in_##name(__VA_ARGS__)

extern struct outside {
	uint64_t now_us;
	bool fuzzing; /* libFuzzer has set itself up */
} outside;

#endif
