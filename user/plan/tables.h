/* SPDX-License-Identifier: MIT */
/* The tables that this user compiled lately. They are in the store, which no sandbox can reach. */
#ifndef SBX_PLAN_TABLES_H
#define SBX_PLAN_TABLES_H

#include "policy/policy.h"

/* Gives what policy_compile() does. */
int tables_get(const struct policy *policy, struct buffer *table, struct sbx_error *err);

#endif
