/* SPDX-License-Identifier: MIT */
/* A shell line that only starts a WebAssembly module, which a shell could not do. */
#ifndef SBX_LIB_MODULE_LINE_H
#define SBX_LIB_MODULE_LINE_H

#include "base/error.h"

/*
 * Sets *ARGV, one allocation that the caller frees, if LINE is plain or quoted words of which the
 * first ends in .wasm. With MODULES_ONLY any first word will do, and any other line is an error.
 */
int module_line_split(const char *line, bool modules_only, const char ***argv,
		      struct sbx_error *err);

#endif
