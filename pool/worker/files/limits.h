/* SPDX-License-Identifier: MIT */
/* What a file operation may take. docs/files.md repeats these. */
#ifndef SBX_POOL_WORKER_FILES_LIMITS_H
#define SBX_POOL_WORKER_FILES_LIMITS_H

#include "protocol/wire.h"

#define FILES_TIMEOUT_MS 30000
#define FILES_CHUNK (128U << 10)
/* Leaves room in a frame for the request's ID. */
#define FILES_REPLY_MAX (FRAME_MAX - 1024)
#define FILES_ENTRIES_MAX 10000
#define FILES_DEPTH_MAX 512
#define FILES_SYMLINKS_MAX 40
#define FILES_AHEAD_MAX 128
#define CREW_MAX 8
/* Fewer tasks do not pay for waking a thread. */
#define CREW_TASKS_EACH 8
#define EDIT_SIZE_MAX (256U << 20)
#define GLOB_NAMES_MAX 63
#define GREP_LINE_MAX (16U << 20)
#define GREP_TEXT_MAX 2000
#define GREP_MATCH_STEPS_MAX 10000000
#define GREP_HEAP_KIB_MAX (64U << 10)

#endif
