/* SPDX-License-Identifier: MIT */
/*
 * Rules out, on several CPUs, the files in which a search would find nothing. Any file with a match
 * or a difficulty is left for the search itself, which thus alone decides results, order and
 * limits.
 */
#ifndef SBX_POOL_WORKER_FILES_SIEVE_H
#define SBX_POOL_WORKER_FILES_SIEVE_H

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "pool/worker/files/crew.h"

/* A zeroed one needs only `code`, which pcre2_jit_match() must be able to run. */
struct sieve {
	const pcre2_code *code;

	struct crew crew;
	pcre2_match_data *data[CREW_MAX];
	pcre2_match_context *limits;
	unsigned int resting; /* for this many calls */
	int dir_fd;
	const char **names;
};

/* Sets the NAMES that it rules out to NULL. */
void sieve_run(struct sieve *sieve, int dir_fd, const char **names, size_t count);
void sieve_done(struct sieve *sieve);

#endif
