/* SPDX-License-Identifier: MIT */
/* Turns the ring buffer's records and the loss counts into denials with text. */
#ifndef SBX_ENFORCER_BPF_REPORTS_H
#define SBX_ENFORCER_BPF_REPORTS_H

#include "enforcer/bpf/arena.h"
#include "enforcer/bpf/programs.h"

struct reports;

struct reports *reports_new(const struct programs *programs, const struct arena *arena);
void reports_free(struct reports *reports);
/* As enforcer_ops.drain. */
bool reports_drain(struct reports *reports, const struct denial_sink *sink, bool all);
/* Drops the counts of a sandbox whose processes are gone. */
void reports_forget(struct reports *reports, uint64_t sandbox);

#endif
