/* SPDX-License-Identifier: MIT */
#ifndef SBX_RULES_NAME_H
#define SBX_RULES_NAME_H

#include <stdbool.h>

#include "base/error.h"

#define POLICY_NAME_MAX 64
#define POLICY_FILE_MAX (1U << 20)

/* The presets' names, null-terminated. */
extern const char *const policy_presets[];
bool policy_is_preset(const char *name);
/* Whether a preset says what a sandbox reads and writes. The others add a toolchain to one. */
bool policy_is_base(const char *name);

/* Accepts a name that a policy can be loaded under: safe as a file name, and no preset's. */
int policy_name_check(const char *name, struct sbx_error *err);

bool sandbox_is_id(const char *text);
/* Accepts a name that a sandbox can have: safe in a command line, and never taken for an ID. */
int sandbox_name_check(const char *name, struct sbx_error *err);

#endif
