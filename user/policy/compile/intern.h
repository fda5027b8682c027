/* SPDX-License-Identifier: MIT */
/* Numbering distinct sequences of words from 0, in the order of first sight. Zeroed is empty. */
#ifndef SBX_POLICY_COMPILE_INTERN_H
#define SBX_POLICY_COMPILE_INTERN_H

#include <stdint.h>

#include "base/buffer.h"

struct intern {
	struct buffer words;
	struct buffer ends; /* where each sequence ends in `words` */
	struct intern_slot *slots;
	uint32_t slot_count;
	uint32_t count;
	bool failed; /* memory was short, and every later sequence got the number 0 */
};

uint32_t intern_add(struct intern *intern, const uint32_t *words, size_t count);
/* Valid until the next addition. */
const uint32_t *intern_get(const struct intern *intern, uint32_t number, size_t *count);
/* Forgets all sequences, in constant time. */
void intern_clear(struct intern *intern);
void intern_done(struct intern *intern);
#define auto_intern auto_cleanup(intern_done)

#endif
