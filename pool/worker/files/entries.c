// SPDX-License-Identifier: MIT
#include "pool/worker/files/entries.h"

#include <string.h>

#include "pool/worker/files/refusal.h"

/* What a reply needs beside its entries. */
#define ENVELOPE 256

void entries_add(struct entries *entries, struct json_object *entry)
{
	const char *text = entry ? json_text(entry) : NULL;

	entries->list = entries->list ?: json_object_new_array();
	entries->bytes += text ? strlen(text) + 1 : 0;
	if (!text || !entries->list || entries->bytes > FILES_REPLY_MAX - ENVELOPE ||
	    json_object_array_length(entries->list) == FILES_ENTRIES_MAX ||
	    json_object_array_add(entries->list, entry)) {
		entries->truncated = true;
		json_object_put(entry);
	}
}

static const char *type_name(mode_t mode)
{
	switch (mode & S_IFMT) {
	case S_IFREG:
		return "file";
	case S_IFDIR:
		return "directory";
	case S_IFLNK:
		return "symlink";
	default:
		return "other";
	}
}

void entries_add_file(struct entries *entries, const char *path, const struct stat *st)
{
	struct json_object *entry = json_object_new_object();
	int64_t ms;

	if (__builtin_mul_overflow(st->st_mtim.tv_sec, 1000, &ms) ||
	    __builtin_add_overflow(ms, st->st_mtim.tv_nsec / 1000000, &ms))
		ms = st->st_mtim.tv_sec < 0 ? INT64_MIN : INT64_MAX;
	field_set_text(entry, "path", path);
	field_set_text(entry, "type", type_name(st->st_mode));
	field_set_number(entry, "mode", st->st_mode & 07777);
	field_set_number(entry, "size", st->st_size);
	field_set(entry, "mtime_ms", json_object_new_int64(ms));
	entries_add(entries, entry);
}

static int compare(const void *left, const void *right)
{
	struct json_object *a = *(struct json_object *const *)left;
	struct json_object *b = *(struct json_object *const *)right;
	uint64_t line_a = field_number(a, "line"), line_b = field_number(b, "line");

	return strcmp(field_text(a, "path") ?: "", field_text(b, "path") ?: "")
		       ?: (line_a > line_b) - (line_a < line_b);
}

void entries_finish(struct entries *entries, struct operation *op)
{
	if (entries->list)
		json_object_array_sort(entries->list, compare);
	field_set(op->reply, "entries", take_ptr(&entries->list) ?: json_object_new_array());
	field_set_flag(op->reply, "truncated", entries->truncated);
	field_set_number(op->reply, "skipped", entries->skipped);
}

int operation_stat(struct operation *op)
{
	const char *path = field_text(op->request, "path");
	struct entries entries = { 0 };
	struct stat st;

	if (lstat(path, &st) < 0)
		return refusal_report(op, errno, USE_LOOK, "look at", path);
	entries_add_file(&entries, path, &st);
	entries_finish(&entries, op);
	return 0;
}

int operation_exists(struct operation *op)
{
	const char *path = field_text(op->request, "path");
	struct stat st;
	bool exists = !lstat(path, &st);

	if (!exists && errno != ENOENT && errno != ENOTDIR)
		return refusal_report(op, errno, USE_LOOK, "look at", path);
	field_set_flag(op->reply, "exists", exists);
	return 0;
}
