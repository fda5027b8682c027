/* SPDX-License-Identifier: MIT */
/* Room that the store sets aside, so that work which has filled the disk can still be applied. */
#ifndef SBX_WORKSPACE_DISK_RESERVE_H
#define SBX_WORKSPACE_DISK_RESERVE_H

#include <stdbool.h>

/* Allocates the reserve, unless it exists or the disk is nearly full. */
void disk_reserve_fill(int dir_fd);
/* Frees the reserve. Returns whether there was any. */
bool disk_reserve_spend(void);

#endif
