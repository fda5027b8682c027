/* SPDX-License-Identifier: MIT */
/* TAP output. The plan comes last. */
#ifndef SBX_TESTS_TAP_H
#define SBX_TESTS_TAP_H

#include <stdbool.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"

void tap_begin(void);
/* Names the results that follow. */
void tap_group(const char *format, ...) printf_like(1, 2);
const char *tap_current_group(void);
void tap_note(const char *format, ...) printf_like(1, 2);
void tap_result(bool passed, const char *format, ...) printf_like(2, 3);
void tap_bail(const char *format, ...) printf_like(1, 2) __attribute__((noreturn));
/* Returns the exit status. */
int tap_end(void);

/* Gives the result of a set-up call, or bails out if it is negative. */
#define must(call) tap_must((call), #call, __FILE__, __LINE__)
long tap_must(long result, const char *call, const char *file, int line);

#endif
