/* SPDX-License-Identifier: MIT */
/* The variables that a policy passes and sets. */
#ifndef SBX_POLICY_RESOLVE_ENVIRONMENT_H
#define SBX_POLICY_RESOLVE_ENVIRONMENT_H

#include "policy/read/layers.h"
#include "policy/resolver.h"

/* Once the policy's flags and image are known. */
int environment_resolve(struct resolver *resolver, const struct layers *layers);
/* Keeps the caller's own proxy variables, for the proxy to follow. */
int environment_note_proxies(struct resolver *resolver);

#endif
