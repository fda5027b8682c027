/* SPDX-License-Identifier: MIT */
/*
 * Landlock's rules beside a supervisor. Commands get no right to write, and read by Landlock alone
 * where its rules can say what the policy does. The supervisor's own rules only bound its faults.
 */
#ifndef SBX_PLAN_LANDLOCK_GRANTS_H
#define SBX_PLAN_LANDLOCK_GRANTS_H

#include "plan/plan.h"

/* Sets the header's flags that say what the supervisor has to see. */
void grants_choose_level(struct plan *plan);
/* After that. Those for exec.allow are made with the mounts. */
void grants_add_steps(struct plan *plan);

#endif
