/* SPDX-License-Identifier: MIT */
/* Copies of settings without their secrets. Each returns whether the original may hold one. */
#ifndef SBX_POLICY_IMPLIED_REDACT_H
#define SBX_POLICY_IMPLIED_REDACT_H

#include "base/buffer.h"

typedef bool redact_fn(const struct buffer *text, struct buffer *out);

/* Keeps the sections that git itself and its usual helpers read. */
redact_fn redact_git;
/* For TOML, INI and KEY=VALUE. */
redact_fn redact_lines;
/* Keeps the mirrors. */
redact_fn redact_maven;

#endif
