/* SPDX-License-Identifier: MIT */
#ifndef SBX_LIB_OPTIONS_H
#define SBX_LIB_OPTIONS_H

#include "base/error.h"

/* Copies a caller's options, of any version or NULL, into the SIZE zeroed bytes at OWN. */
int options_copy(void *own, size_t size, const void *given, struct sbx_error *err);
int options_check_flags(uint64_t flags, uint64_t known, struct sbx_error *err);

/* For a struct with a `flags` field. */
#define options_take(own, given, known, err)           \
	(options_copy(own, sizeof(*(own)), given, err) \
		 ?: options_check_flags((own)->flags, known, err))

#endif
