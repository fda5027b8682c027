/* SPDX-License-Identifier: MIT */
/* One stream of a command's output: its start in memory and, once that is full, all in a file. */
#ifndef SBX_LIB_CAPTURE_H
#define SBX_LIB_CAPTURE_H

#include <stdint.h>

#include "base/buffer.h"

struct capture {
	uint64_t limit;
	uint64_t total;
	struct buffer kept;
	char *file; /* NULL until the limit is passed, or if the file could not be written */
	int file_fd;
};

void capture_add(struct capture *capture, const char *data, size_t size);
/* Ends the stream: cuts what is kept at a character's boundary, and closes the file. */
void capture_finish(struct capture *capture);
/* Removes the file too, unless the stream was finished. */
void capture_done(struct capture *capture);

#endif
