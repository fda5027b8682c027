/* SPDX-License-Identifier: MIT */
/* Denials on their way to the worker's main thread. No call ever waits for that. */
#ifndef SBX_SUPERVISOR_REPORTS_H
#define SBX_SUPERVISOR_REPORTS_H

#include "pool/worker/supervisor/call.h"

int reports_init(void);
/* Adds who made the call, and when. What finds no room is counted. */
void reports_add(struct call *call, const struct denial *denial);

#endif
