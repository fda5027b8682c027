/* SPDX-License-Identifier: MIT */
/* The limits on policies. Those that the agent needs too are in name.h and sbx_table.h. */
#ifndef SBX_POLICY_LIMITS_H
#define SBX_POLICY_LIMITS_H

#include "rules/name.h"

#define POLICY_RULES_MAX 10000 /* not counting presets' and implied rules */
#define POLICY_SECRETS_MAX 100 /* entries of net.http that add a header */
#define POLICY_DROPS_MAX 1000
#define POLICY_EXTENDS_DEPTH_MAX 16
#define POLICY_PARENTS_MAX 16 /* of "within", at any depth */
#define POLICY_FILES_MAX 64   /* the bits of a mask */
#define POLICY_ENV_MAX 1000   /* entries of env.pass and env.set together */

#define PROTECT_DEPTH_MAX 10

#define LINKS_NAMES_MAX 20000000 /* that all denies with "links" search */
#define LINKS_TARGETS_MAX 10000	 /* of each */

#define PATTERN_SIZE_MAX 4095
#define PATTERN_GLOB_NAMES_MAX 63 /* from the first wildcard on; the bits of a mask, less one */
#define PATTERN_LINKS_MAX 40	  /* as in the kernel */
#define POLICY_PATTERN_BYTES_MAX (8U << 20) /* of all patterns, once resolved */

#define VIEW_ENTRIES_MAX 200000
#define VIEW_BYTES_MAX (128U << 20) /* of remembered paths and contents */

#define GIT_FILE_MAX (1U << 20)
#define GIT_PATHS_MAX 16384  /* files and folders visited or protected */
#define GIT_STEPS_MAX 200000 /* paths formed on the way */
#define GIT_DEPTH_MAX 64     /* of includes, submodules and their folders */

#define COMPILE_NODES_MAX 1000000
#define COMPILE_STATES_MAX 250000 /* beyond one for each byte of the patterns */
#define COMPILE_EDGES_MAX (4U << 20)
#define COMPILE_WORK_MAX (40U << 20) /* pattern positions visited */

#endif
