/* SPDX-License-Identifier: MIT */
/* Room that the store sets aside, so that work which has filled the disk can still be applied. */
#ifndef SBX_POOL_WORKSPACE_RESERVE_H
#define SBX_POOL_WORKSPACE_RESERVE_H

#include <stdbool.h>

/* Takes it, unless it has it or the disk is nearly full. */
void reserve_fill(int shelf_fd);
/* Gives it up. Returns whether there was any. */
bool reserve_spend(void);

#endif
