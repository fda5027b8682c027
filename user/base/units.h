/* SPDX-License-Identifier: MIT */
/* Durations and sizes as people write them. */
#ifndef SBX_BASE_UNITS_H
#define SBX_BASE_UNITS_H

#include <stdint.h>

#include "base/error.h"

/* "250ms", "1.5s", "10m", "2h", "1d"; a bare number is seconds. The result is above zero. */
int units_parse_duration(const char *text, uint64_t *ms, struct sbx_error *err);
/* "128K", "1.5G", "2GiB", "512MB", all powers of 1024; a bare number is bytes. Above zero. */
int units_parse_size(const char *text, uint64_t *bytes, struct sbx_error *err);

#endif
