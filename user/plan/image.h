/* SPDX-License-Identifier: MIT */
#ifndef SBX_PLAN_IMAGE_H
#define SBX_PLAN_IMAGE_H

#include "plan/plan.h"

/* Adds the steps that make the policy's image the root, if it has one that has been pulled. */
void plan_add_image(struct plan *plan);

#endif
