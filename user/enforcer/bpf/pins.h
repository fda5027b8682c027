/* SPDX-License-Identifier: MIT */
/*
 * What keeps an agent's programs in force without it, in /sys/fs/bpf/sbx/AGENT:
 *
 *   cgroup           a symlink to the cgroup that they guard
 *   map-vN-NAME      the maps that outlast an agent, where N is SBX_BPF_LAYOUT
 *   link-SET-NAME    the programs. A restart has two sets for a moment, which share the maps
 */
#ifndef SBX_ENFORCER_BPF_PINS_H
#define SBX_ENFORCER_BPF_PINS_H

#include <bpf/libbpf.h>

#include "enforcer/enforcer.h"

/* Before loading: has OBJECT use the maps that an earlier agent of HOME left. */
int pins_reuse_maps(struct bpf_object *object, const struct enforcer_home *home,
		    struct sbx_error *err);
/* Pins the maps and the attached programs, and only then lets the earlier programs go. */
int pins_replace(const struct bpf_object_skeleton *skeleton, const struct enforcer_home *home,
		 struct sbx_error *err);
/* Detaches the programs of every agent whose cgroup no longer exists. */
void pins_sweep(void);

#endif
