// SPDX-License-Identifier: MIT
/* Finding lines by a regular expression. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "pool/worker/files/regular.h"
#include "pool/worker/files/sieve.h"
#include "pool/worker/files/walk.h"

struct grep {
	struct walk walk;
	struct sieve sieve;
	pcre2_code *code;
	pcre2_match_data *data;
	pcre2_match_context *limits;
	bool direct;	       /* the machine code may be called without pcre2_match() */
	struct buffer pending; /* of the current file: what follows its last whole line */
	const char *path;
	uint64_t line;
};

static void grep_done(struct grep *grep)
{
	sieve_done(&grep->sieve);
	pcre2_code_free(grep->code);
	pcre2_match_data_free(grep->data);
	pcre2_match_context_free(grep->limits);
	buffer_done(&grep->pending);
}

static int compile(struct grep *grep, const char *regex, struct sbx_error *err)
{
	PCRE2_UCHAR reason[256];
	PCRE2_SIZE offset;
	int code;

	grep->code = pcre2_compile((PCRE2_SPTR)regex, PCRE2_ZERO_TERMINATED,
				   PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_NEVER_BACKSLASH_C,
				   &code, &offset, NULL);
	if (!grep->code) {
		pcre2_get_error_message(code, reason, sizeof(reason));
		return error_set(err, SBX_ERR_INVALID, "bad regular expression at offset %zu: %s",
				 offset, (const char *)reason);
	}
	/*
	 * Where this fails, the interpreter does the matching. Settings at a pattern's start, such
	 * as (*NOTEMPTY), take effect only in pcre2_match().
	 */
	grep->direct =
		!pcre2_jit_compile(grep->code, PCRE2_JIT_COMPLETE) && strncmp(regex, "(*", 2) != 0;
	grep->data = pcre2_match_data_create(1, NULL);
	grep->limits = pcre2_match_context_create(NULL);
	if (!grep->data || !grep->limits)
		return error_memory(err);
	pcre2_set_match_limit(grep->limits, GREP_MATCH_STEPS_MAX);
	pcre2_set_heap_limit(grep->limits, GREP_HEAP_KIB_MAX);
	return 0;
}

static int match(struct grep *grep, PCRE2_SPTR text, size_t size)
{
	int found = (grep->direct ? pcre2_jit_match : pcre2_match)(grep->code, text, size, 0, 0,
								   grep->data, grep->limits);

	if (found != PCRE2_ERROR_JIT_STACKLIMIT)
		return found;
	return pcre2_match(grep->code, text, size, 0, PCRE2_NO_JIT, grep->data, grep->limits);
}

static int search_line(struct grep *grep, const char *text, size_t size)
{
	int found = match(grep, (PCRE2_SPTR)text, size);
	struct json_object *entry;
	PCRE2_UCHAR reason[256];

	grep->line++;
	if (found == PCRE2_ERROR_NOMATCH)
		return 0;
	if (found < 0) {
		pcre2_get_error_message(found, reason, sizeof(reason));
		return error_set(grep->walk.op->err, SBX_ERR_LIMIT,
				 "the regular expression is too costly (%s) at line %" PRIu64
				 " of %s",
				 (const char *)reason, grep->line, grep->path);
	}
	size = size > GREP_TEXT_MAX ? utf8_cut(text, GREP_TEXT_MAX) : size;
	entry = json_object_new_object();
	field_set_text(entry, "path", grep->path);
	field_set_number(entry, "line", grep->line);
	field_set(entry, "text", json_object_new_string_len(text, (int)size));
	entries_add(&grep->walk.entries, entry);
	return 0;
}

/* Searches and drops the pending lines that are whole. None of them ends before FRESH. */
static int search_pending(struct grep *grep, const char *fresh)
{
	const char *start = grep->pending.data, *end = start + grep->pending.size;
	int ret = 0;

	for (const char *newline; !ret && !grep->walk.entries.truncated &&
				  (newline = memchr(fresh, '\n', end - fresh));) {
		ret = search_line(grep, start, newline - start);
		start = fresh = newline + 1;
	}
	if (start != grep->pending.data)
		buffer_consume(&grep->pending, start - grep->pending.data);
	return ret;
}

static int search_file(struct grep *grep, int fd, const struct stat *st, const char *path)
{
	struct entries *entries = &grep->walk.entries;
	struct buffer *pending = &grep->pending;
	bool at_end = false;
	int ret = 0;

	grep->path = path;
	grep->line = 0;
	pending->size = 0;
	for (bool first = true; !ret && !entries->truncated; first = false) {
		char *fresh = buffer_reserve(pending, FILES_CHUNK);
		ssize_t got = 0;

		if (!fresh)
			return error_memory(grep->walk.op->err);
		if (!at_end)
			got = pending->size > GREP_LINE_MAX ? -1 : read(fd, fresh, FILES_CHUNK);
		at_end = first && regular_is_whole(st, got);
		entries->skipped += got < 0;
		if (!got && pending->size)
			return search_line(grep, pending->data, pending->size);
		if (got <= 0 || memchr(fresh, '\0', got))
			return 0;
		buffer_resize(pending, pending->size + got);
		ret = search_pending(grep, fresh);
	}
	return ret;
}

static int visit(struct walk *walk, int dir_fd, const char *name, const struct stat *st)
{
	auto_close int fd = -1;
	struct stat opened = *st;

	if (!S_ISREG(st->st_mode))
		return 0;
	fd = regular_open_seen(dir_fd, name, O_RDONLY | O_NOFOLLOW, &opened);
	if (fd >= 0)
		return search_file(walk->context, fd, &opened, walk->path.data);
	walk->entries.skipped++;
	return 0;
}

static void sift(struct walk *walk, int dir_fd, const char **names, size_t count)
{
	struct grep *grep = walk->context;

	sieve_run(&grep->sieve, dir_fd, names, count);
}

static int search_one(struct grep *grep, const char *path)
{
	struct stat st;
	auto_close int fd = regular_open(AT_FDCWD, path, O_RDONLY, &st);
	int ret = fd < 0 ? regular_report(grep->walk.op, fd, O_RDONLY, path)
			 : search_file(grep, fd, &st, path);

	entries_finish(&grep->walk.entries, grep->walk.op);
	return ret;
}

int operation_grep(struct operation *op)
{
	const char *root = field_text(op->request, "path") ?: "";
	auto_free char *include = strdup(field_text(op->request, "include") ?: "*");
	auto_cleanup(grep_done) struct grep grep = {
		.walk = { .op = op, .ignored = ".git", .visit = visit, .context = &grep },
	};
	struct glob *glob = &grep.walk.glob;
	struct stat st;
	int ret;

	if (!include)
		return error_memory(op->err);
	if (!strchr(include, '/'))
		glob->names[glob->count++] = "**";
	ret = glob_add(glob, include, op->err);
	ret = ret ?: compile(&grep, field_text(op->request, "pattern"), op->err);
	if (ret)
		return ret;
	if (root[0] && (stat(root, &st) < 0 || !S_ISDIR(st.st_mode)))
		return search_one(&grep, root);
	if (grep.direct && op->may_look_ahead) {
		grep.sieve.code = grep.code;
		grep.walk.sift = sift;
	}
	buffer_add_text(&grep.walk.path, root);
	return walk_run(&grep.walk, root[0] ? root : ".");
}
