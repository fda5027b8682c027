// SPDX-License-Identifier: MIT
/*
 * The input is a repository's settings, a NUL, and what a sandbox would replace them with. The real
 * git says what each text means. repository.c has git's other files.
 */
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/file.h"
#include "policy/implied/redact.h"
#include "rules/git/inert.h"
#include "rules/git/review.h"
#include "support/target.h"

/* Returns false if git refuses the text. OUT gets NAME, a newline and VALUE if any, and a NUL. */
static bool list_by_git(const char *text, size_t size, struct buffer *out)
{
	char *const words[] = { "git", "config", "--list", "-z", "--no-includes", "-f", "-", NULL };
	char *const variables[] = { "GIT_DIR=/nonexistent", "GIT_CONFIG_NOSYSTEM=1", NULL };
	auto_close int in = memfd_create("in", 0);
	auto_close int listing = memfd_create("out", 0);
	auto_close int errors = memfd_create("errors", 0);
	posix_spawn_file_actions_t actions;
	int status;
	pid_t pid;

	require(pwrite(in, text, size, 0) == (ssize_t)size);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, listing, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
	require(!posix_spawnp(&pid, "git", &actions, NULL, words, variables));
	posix_spawn_file_actions_destroy(&actions);
	require(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && WIFEXITED(status));
	require(!lseek(listing, 0, SEEK_SET) && !file_read_fd(listing, SIZE_MAX / 2, out));
	return !WEXITSTATUS(status);
}

static bool list_by_parser(const char *text, size_t size, struct buffer *out)
{
	static struct git_config config;
	int item;

	git_config_init(&config, text, size);
	while ((item = git_config_next(&config)) > GIT_END) {
		if (item != GIT_ENTRY)
			continue;
		buffer_printf(out, "%s%s%s%s", config.section, *config.section ? "." : "",
			      config.key, config.has_value ? "\n" : "");
		buffer_add_string(out, config.value);
	}
	return !item;
}

/* Before 2.45, git reads other white space inside a value as spaces. */
static bool are_alike(const struct buffer *a, const struct buffer *b)
{
	for (size_t i = 0; a->size == b->size && i < a->size; i++)
		if (a->data[i] != b->data[i] &&
		    !(strchr(" \t\r", a->data[i]) && strchr(" \t\r", b->data[i])))
			return false;
	return a->size == b->size;
}

static void keep_weighty(const struct buffer *listing, struct buffer *out)
{
	static struct git_config entry;

	for (size_t at = 0; at < listing->size; at += strlen(listing->data + at) + 1) {
		const char *name = listing->data + at, *end = strchrnul(name, '\n');
		const char *dot = memrchr(name, '.', end - name), *key = dot ? dot + 1 : name;

		snprintf(entry.section, sizeof(entry.section), "%.*s", (int)(dot ? dot - name : 0),
			 name);
		snprintf(entry.key, sizeof(entry.key), "%.*s", (int)(end - key), key);
		snprintf(entry.value, sizeof(entry.value), "%s", end + !!*end);
		if (!git_is_inert(&entry))
			buffer_add_string(out, name);
	}
}

/* What was installed means what was meant, and changes only inert settings. */
static void check_installed(const struct git_review *review, const struct buffer *meant)
{
	auto_buffer struct buffer before = { 0 };
	auto_buffer struct buffer after = { 0 };
	auto_buffer struct buffer had = { 0 };
	auto_buffer struct buffer has = { 0 };

	require(list_by_git(review->out.data, review->out.size, &after) &&
		are_alike(&after, meant));
	require(list_by_git(review->before, review->before_size, &before));
	keep_weighty(&before, &had);
	keep_weighty(&after, &has);
	require(are_alike(&had, &has));
}

/* The copy of a user's settings that a sandbox gets has nothing left to drop. */
static void check_redacted(const char *text, size_t size)
{
	auto_buffer struct buffer original = { 0 };
	auto_buffer struct buffer copy = { 0 };
	auto_buffer struct buffer again = { 0 };

	buffer_add(&original, text, size);
	redact_git(&original, &copy);
	require(!redact_git(&copy, &again) && !strcmp(copy.data ?: "", again.data ?: ""));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data, *parting = memchr(text, '\0', size);
	const char *after = parting ? parting + 1 : text;
	auto_free char *room = malloc(GIT_REVIEW_ROOM(size));
	auto_buffer struct buffer by_parser = { 0 };
	auto_buffer struct buffer by_git = { 0 };
	struct git_review review = { "/w/.git/config",
				     text,
				     after,
				     parting ? parting - text : 0,
				     text + size - after,
				     .out = { room, GIT_REVIEW_ROOM(size) } };

	check_redacted(after, review.after_size);
	if (!list_by_parser(after, review.after_size, &by_parser)) {
		require(!git_review(&review));
		return 0;
	}
	if (git_review(&review))
		check_installed(&review, &by_parser);
	else if (list_by_git(after, review.after_size, &by_git))
		require(are_alike(&by_git, &by_parser));
	return 0;
}
