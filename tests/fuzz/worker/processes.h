/* SPDX-License-Identifier: MIT */
/* The worker's children, imitated. They are numbered in the order of their starts, from 0. */
#ifndef SBX_FUZZ_WORKER_PROCESSES_H
#define SBX_FUZZ_WORKER_PROCESSES_H

#include <stdbool.h>
#include <stddef.h>

/* STATUS is as from wait(), and may be a stop. */
void process_report(size_t number, int status);
void process_print(size_t number, const char *text);
void process_fail(size_t number, const char *error);
/* Whether a SIGCHLD is due, which this takes. */
bool processes_take_signal(void);
/* None may be left. */
void processes_done(void);

#endif
