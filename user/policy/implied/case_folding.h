/* SPDX-License-Identifier: MIT */
#ifndef SBX_POLICY_IMPLIED_CASE_FOLDING_H
#define SBX_POLICY_IMPLIED_CASE_FOLDING_H

#include "policy/resolver.h"

/* If the workspace ignores case, as WSL's drives do, has the denies in it ignore ASCII's too. */
int folding_apply(struct resolver *resolver);

#endif
