/* SPDX-License-Identifier: MIT */
#ifndef SBX_LIB_RESULT_H
#define SBX_LIB_RESULT_H

#include "lib/capture.h"
#include "lib/sandbox.h"

/* Joins the worker's "exit" message with the agent's denials. Takes the content of OUTPUT. */
int result_make(struct sbx_sandbox *sandbox, struct json_object *exit, struct capture output[2],
		struct sbx_result **out, struct sbx_error *err);
/* REPORT, which may be NULL, is that of workspace_release(). */
void result_set_workspace(struct sbx_result *result, struct json_object *report);
/* Takes CELL. */
void result_set_cell(struct sbx_result *result, struct json_object *cell);
bool exit_timed_out(struct json_object *exit);
/* Whether the command goes on. */
bool exit_is_checkpoint(struct json_object *exit);

#endif
