// SPDX-License-Identifier: MIT
#include "lib/options.h"

#include <inttypes.h>
#include <string.h>

#define OPTIONS_SIZE_MAX 4096

int options_copy(void *own, size_t size, const void *given, struct sbx_error *err)
{
	size_t given_size = given ? *(const size_t *)given : 0;

	if (!given)
		return 0;
	if (given_size < sizeof(size_t) || given_size > OPTIONS_SIZE_MAX)
		return error_set(err, SBX_ERR_INVALID, "the options' `size` must be their sizeof");
	for (size_t i = size; i < given_size; i++)
		if (((const char *)given)[i])
			return error_set(err, SBX_ERR_UNIMPLEMENTED,
					 "the options use a field that this libsbx does not know");
	memcpy(own, given, size < given_size ? size : given_size);
	return 0;
}

int options_check_flags(uint64_t flags, uint64_t known, struct sbx_error *err)
{
	if (flags & ~known)
		return error_set(err, SBX_ERR_INVALID,
				 "flag %#" PRIx64 " is unknown or does not apply", flags & ~known);
	return 0;
}
