/* SPDX-License-Identifier: MIT */
/* Enough of TOML to leave entries out by name. A name is dotted, and has no quotes or spaces. */
#ifndef SBX_POLICY_AGENTS_TOML_H
#define SBX_POLICY_AGENTS_TOML_H

#include "base/buffer.h"

bool toml_has(const char *text, const char *name);
/* Copies all but comments and what DROPS names. An inline table is dropped whole for one key. */
void toml_copy(const char *text, bool (*drops)(const char *name), struct buffer *out);
/* Adds ENTRIES, a line each, to a TABLE that has none of their keys, unless it is an inline one. */
void toml_add(struct buffer *text, const char *table, const char *entries);

#endif
