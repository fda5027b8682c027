/* SPDX-License-Identifier: MIT */
/*
 * The user's settings that ordinary tools need, or fail on if they cannot read them. A file that
 * may hold a secret is covered with a redacted copy.
 */
#ifndef SBX_POLICY_IMPLIED_SETTINGS_H
#define SBX_POLICY_IMPLIED_SETTINGS_H

#include "policy/resolver.h"

/* After all other rules. With GRANTS, those that hold no secret become readable. */
int settings_add_rules(struct resolver *resolver, bool grants);

#endif
