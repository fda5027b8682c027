// SPDX-License-Identifier: MIT
#include "pool/worker/files/sieve.h"

#include <fcntl.h>
#include <string.h>

#include "pool/worker/files/regular.h"

/* Little time goes into files that a search which ends early would never have reached. */
#define MATCH_STEPS_MAX 10000
/* What it cannot rule out is read twice, so it pauses where that is most files. */
#define RESTING_CALLS 8

static bool may_match(const struct sieve *sieve, unsigned int hand, const char *line,
		      const char *end)
{
	for (const char *newline; line < end; line = newline + 1) {
		newline = memchr(line, '\n', end - line) ?: end;
		if (pcre2_jit_match(sieve->code, (PCRE2_SPTR)line, newline - line, 0, 0,
				    sieve->data[hand], sieve->limits) != PCRE2_ERROR_NOMATCH)
			return true;
	}
	return false;
}

/* This uses no heap: the process is a copy of the worker, made without the C library's fork(). */
static void try_file(void *context, unsigned int hand, size_t index)
{
	const struct sieve *sieve = context;
	struct stat st;
	auto_close int fd =
		regular_open(sieve->dir_fd, sieve->names[index], O_RDONLY | O_NOFOLLOW, &st);
	/* PCRE2's machine code may load the whole vector in which a subject ends. */
	char text[FILES_CHUNK] __attribute__((aligned(64)));
	ssize_t got;

	if (fd < 0 || !regular_is_whole(&st, st.st_size))
		return;
	got = read(fd, text, sizeof(text));
	if (regular_is_whole(&st, got) &&
	    (memchr(text, '\0', got) || !may_match(sieve, hand, text, text + got)))
		sieve->names[index] = NULL;
}

static bool start(struct sieve *sieve)
{
	sieve->limits = sieve->limits ?: pcre2_match_context_create(NULL);
	if (!sieve->limits)
		return false;
	pcre2_set_match_limit(sieve->limits, MATCH_STEPS_MAX);
	for (size_t i = 0; i < CREW_MAX; i++) {
		sieve->data[i] = sieve->data[i] ?: pcre2_match_data_create(1, NULL);
		if (!sieve->data[i])
			return false;
	}
	sieve->crew.task = try_file;
	sieve->crew.context = sieve;
	crew_start(&sieve->crew);
	return true;
}

void sieve_run(struct sieve *sieve, int dir_fd, const char **names, size_t count)
{
	size_t left = 0;

	if (count < CREW_TASKS_EACH || (!sieve->crew.size && !start(sieve)) || sieve->crew.size < 2)
		return;
	if (sieve->resting) {
		sieve->resting--;
		return;
	}
	sieve->dir_fd = dir_fd;
	sieve->names = names;
	crew_run(&sieve->crew, count);
	for (size_t i = 0; i < count; i++)
		left += names[i] != NULL;
	sieve->resting = left > count / 2 ? RESTING_CALLS : 0;
}

void sieve_done(struct sieve *sieve)
{
	crew_done(&sieve->crew);
	for (size_t i = 0; i < CREW_MAX; i++)
		pcre2_match_data_free(sieve->data[i]);
	pcre2_match_context_free(sieve->limits);
}
