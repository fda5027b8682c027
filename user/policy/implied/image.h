/* SPDX-License-Identifier: MIT */
/*
 * A policy whose root is an image. It is resolved on the host first. Then the paths that come from
 * the host are chosen, and keep those rules. All else is the image's, and the sandbox's own to
 * change, but for what the user's rules deny.
 */
#ifndef SBX_POLICY_IMPLIED_IMAGE_H
#define SBX_POLICY_IMPLIED_IMAGE_H

#include "policy/resolver.h"

/* Sets the policy's `root`, and adds the image's variables to those that are not set. */
int image_find(struct resolver *resolver, const struct policy_request *request);
/* Comes last. From then on the policy's view shows the sandbox's tree, not the host's. */
int image_fit_rules(struct resolver *resolver);

#endif
