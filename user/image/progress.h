/* SPDX-License-Identifier: MIT */
/* What a pull shows: a line at its start, and on a terminal a bar for each layer. */
#ifndef SBX_IMAGE_PROGRESS_H
#define SBX_IMAGE_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
	int fd; /* 0 shows nothing */
	bool has_bars;
	bool in_bar;
	uint64_t drawn_us;
};

void progress_start(struct progress *progress, int fd, const char *name);
void progress_draw(struct progress *progress, const char *digest, uint64_t done, uint64_t total);
void progress_end_bar(struct progress *progress);

#endif
