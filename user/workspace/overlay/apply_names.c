// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <string.h>

#include "workspace/overlay/apply_steps.h"

struct temporary temporary_of(const struct records *journal, const struct record *record)
{
	struct temporary temporary;

	snprintf(temporary.name, sizeof(temporary.name), ".sbx-%016llx-%u",
		 (unsigned long long)journal->token, record->number);
	return temporary;
}

struct record *apply_record(const struct apply *apply, size_t index)
{
	return &apply->journal.items[apply->journal.count - apply->changes->count + index];
}

bool apply_is_below(const char *path, const char *folder)
{
	size_t size = strlen(folder);

	return !strncmp(path, folder, size) && path[size] == '/';
}

int apply_fail(const struct apply *apply, int ret, size_t index)
{
	const struct change *change = &apply->changes->items[index];

	return error_system(apply->err, ret, "cannot %s %s",
			    change->after.mode ? "write" : "delete", change->path);
}

int apply_seek(struct dir_cursor *base, const char *path, const char **name)
{
	int fd = dir_cursor_seek(base, path, name);
	int ret;

	if (fd < 0 || !faccessat(fd, ".", W_OK, AT_EACCESS))
		return fd;
	ret = folder_widen(&base->folders[base->depth - 1], S_IWUSR);
	if (ret)
		return ret;
	return faccessat(fd, ".", W_OK, AT_EACCESS) < 0 ? -errno : fd;
}

int apply_rename(int fd, const char *from, const char *to)
{
	int ret = result_or_errno(renameat2(fd, from, fd, to, RENAME_NOREPLACE));
	struct statx st;

	if (ret != -EINVAL)
		return ret;
	/* NFS lacks RENAME_NOREPLACE. */
	if (entry_look(fd, to, &st) != -ENOENT)
		return -EEXIST;
	return result_or_errno(renameat(fd, from, fd, to));
}

static struct temporary halfway_of(const char *temporary)
{
	struct temporary halfway;

	snprintf(halfway.name, sizeof(halfway.name), "%.38s~", temporary);
	return halfway;
}

int apply_mend_exchange(int fd, const char *temporary, const char *name)
{
	struct temporary halfway = halfway_of(temporary);
	struct statx st;
	int ret = entry_look(fd, halfway.name, &st) ?: apply_rename(fd, halfway.name, name);

	if (ret == -EEXIST)
		return apply_rename(fd, halfway.name, temporary);
	return ret == -ENOENT ? 0 : ret;
}

/* NFS and WSL's drives lack this flag too. */
int apply_exchange(int fd, const char *temporary, const char *name)
{
	struct temporary halfway = halfway_of(temporary);
	int ret = result_or_errno(renameat2(fd, temporary, fd, name, RENAME_EXCHANGE));

	if (ret != -EINVAL)
		return ret;
	return apply_rename(fd, name, halfway.name) ?: apply_rename(fd, temporary, name)
		       ?: apply_rename(fd, halfway.name, temporary);
}

void apply_locate(const struct records *journal, const struct record *top, const char *path,
		  struct moved *out)
{
	struct temporary temporary = temporary_of(journal, top);
	const char *slash = strrchr(top->path, '/');

	snprintf(out->path, sizeof(out->path), "%.*s%s%s", slash ? (int)(slash + 1 - top->path) : 0,
		 top->path, temporary.name, path + strlen(top->path));
}

long apply_count(struct dir_cursor *base, const char *path)
{
	auto_folder struct folder folder = { .fd = -1 };
	struct tree_size size = { 0 };
	const char *name;
	int ret = dir_cursor_seek(base, path, &name);

	if (ret < 0)
		return ret;
	ret = folder_enter(&folder, ret, name) ?: tree_measure(folder.fd, &size, NULL);
	return ret ?: (long)size.entries;
}
