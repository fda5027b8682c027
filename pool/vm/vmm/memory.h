/* SPDX-License-Identifier: MIT */
/*
 * Saves a clone's memory: its file, with the pages that it has written since. QEMU's own way reads
 * and writes every page, and gives a stream that no clone could map.
 */
#ifndef SBX_POOL_VM_VMM_MEMORY_H
#define SBX_POOL_VM_VMM_MEMORY_H

#include <sys/types.h>

#include "base/error.h"

struct memory {
	int base_fd;
	int maps_fd, pages_fd, content_fd; /* in QEMU's /proc */
};

/* Comes before this process is confined. What fails here shows in memory_save(). */
void memory_open(struct memory *memory, pid_t qemu, int base_fd);
/* The guest must be stopped. */
int memory_save(const struct memory *memory, int to_fd, struct sbx_error *err);

#endif
