// SPDX-License-Identifier: MIT
/* Finding files by name. */
#include <string.h>

#include "pool/worker/files/refusal.h"
#include "pool/worker/files/walk.h"

static int add_match(struct walk *walk, int dir_fd, const char *name, const struct stat *st)
{
	entries_add_file(&walk->entries, walk->path.data, st);
	return 0;
}

int operation_list(struct operation *op)
{
	struct walk walk = { .op = op, .glob = { { "*" }, 1 }, .visit = add_match };

	return walk_run(&walk, field_text(op->request, "path"));
}

/* The length of PATTERN's leading folders that have no wildcard. Those need no listing. */
static size_t literal_size(const char *pattern)
{
	const char *slash = memrchr(pattern, '/', strcspn(pattern, "*?[\\"));

	return slash ? slash + 1 - pattern : 0;
}

int operation_glob(struct operation *op)
{
	const char *pattern = field_text(op->request, "pattern");
	const char *root = pattern[0] == '/' ? "" : field_text(op->request, "path") ?: "";
	struct walk walk = { .op = op, .visit = add_match };
	size_t literal = literal_size(pattern);
	auto_free char *rest = strdup(pattern + literal);
	auto_buffer struct buffer folder = { 0 };
	struct stat st;
	int ret;

	buffer_printf(&folder, "%s%s%.*s", root,
		      root[0] && root[strlen(root) - 1] != '/' ? "/" : "", (int)literal, pattern);
	if (!rest || folder.failed)
		return error_memory(op->err);
	ret = glob_add(&walk.glob, rest, op->err);
	if (ret)
		return ret;
	if (!walk.glob.count)
		return error_set(op->err, SBX_ERR_INVALID, "a glob must end in a name");
	if (root[0] && stat(root, &st) < 0)
		return refusal_report(op, errno, USE_LOOK, "list", root);
	if (literal && stat(folder.data, &st) < 0 && (errno == ENOENT || errno == ENOTDIR)) {
		entries_finish(&walk.entries, op);
		return 0;
	}
	buffer_add(&walk.path, folder.data, folder.size);
	return walk_run(&walk, folder.size ? folder.data : ".");
}
