/* SPDX-License-Identifier: MIT */
/* Telling the user how a policy came about. */
#ifndef SBX_AUTHOR_NOTES_H
#define SBX_AUTHOR_NOTES_H

#include "base/error.h"

struct notes {
	sbx_note_fn *note; /* may be NULL */
	void *context;
};

void notes_add(const struct notes *notes, const char *format, ...) printf_like(2, 3);

#endif
