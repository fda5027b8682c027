/* SPDX-License-Identifier: MIT */
/* The areas of the enforcement test. Each sets up what it needs, so any may run alone. */
#ifndef SELFTESTS_AREAS_H
#define SELFTESTS_AREAS_H

#include "../support/file_calls.h"
#include "../support/fixture.h"
#include "../support/socket_calls.h"
#include "../support/trial.h"
#include "tests/support/tap.h"

void area_files(void);
void area_rules(void);
void area_paths(void);
void area_races(void);
void area_exec(void);
void area_inet(void);
void area_unix(void);
void area_floor(void);
void area_audit(void);
void area_differential(void);
void area_restart(void);

/* Parts of the floor, which area_floor() tries in each of its sandboxes. */
void floor_try_syscalls(struct probe *probe);
void floor_try_processes(struct probe *probe);

#endif
