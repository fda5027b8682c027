/* SPDX-License-Identifier: MIT */
/* Where the landlock enforcer is known to differ from bpf. Under bpf these change nothing. */
#ifndef SELFTESTS_DIFFERENCES_H
#define SELFTESTS_DIFFERENCES_H

#include "trial.h"

/* What the trial of that NAME in the current group gives, if under bpf it gives OUTCOME. */
struct outcome difference_apply(const char *name, struct outcome outcome);
/* The words with which the current group's policy is refused, or NULL. */
const char *difference_refusal(void);

#endif
