/* SPDX-License-Identifier: MIT */
/*
 * Landlock's rules when there is a supervisor. Commands get no right to write, and read by Landlock
 * alone where its rules can express the policy. The supervisor's own rules only limit the damage of
 * a bug in it.
 */
#ifndef SBX_PLAN_LANDLOCK_GRANTS_H
#define SBX_PLAN_LANDLOCK_GRANTS_H

#include "plan/plan.h"

/* Sets the header's flags that say what the supervisor has to see. */
void grants_choose_level(struct plan *plan);
/* Call it after grants_choose_level(). The steps for exec.allow are made with the mounts. */
void grants_add_steps(struct plan *plan);

#endif
