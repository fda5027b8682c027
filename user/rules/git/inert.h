/* SPDX-License-Identifier: MIT */
/* The settings that a sandbox may change, because they make git run nothing and write nowhere. */
#ifndef SBX_RULES_GIT_INERT_H
#define SBX_RULES_GIT_INERT_H

#include "rules/git/config.h"

bool git_is_inert(const struct git_config *entry);

#endif
