/* SPDX-License-Identifier: MIT */
/* The entries of `secrets`, as rules. */
#ifndef SBX_POLICY_RESOLVE_SECRETS_H
#define SBX_POLICY_RESOLVE_SECRETS_H

#include "policy/read/layers.h"
#include "policy/resolve/narrow.h"

/* For all of the layers, once the routes of net.http have their rules. */
int secrets_add_rules(struct policy *policy, const struct layers *layers, struct sbx_error *err);
/* Keeps a secret where the other policy allows as much with it, or passes its variable. */
int secrets_narrow(const struct narrowing *narrowing, struct sbx_error *err);

#endif
