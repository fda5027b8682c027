/* SPDX-License-Identifier: MIT */
/*
 * Open questions and lasting answers, in a folder of the user's store, which no sandbox can reach.
 * Question N is the file N.json and the FIFO N, which takes the answer as one byte.
 */
#ifndef SBX_LIB_ASK_BOARD_H
#define SBX_LIB_ASK_BOARD_H

#include "base/json.h"

/* Makes the folder if it is absent. The caller closes it. */
int board_open(struct sbx_error *err);
/* Gives QUESTION its number and lists it. Returns its FIFO, open both ways. */
int board_post(int board_fd, struct json_object *question, uint64_t *number);
void board_remove(int board_fd, uint64_t number);

bool board_is_always_allowed(int board_fd, const char *workspace, const char *op,
			     const char *target);
int board_allow_always(int board_fd, const char *workspace, const char *op, const char *target);

#endif
