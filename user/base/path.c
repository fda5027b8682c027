// SPDX-License-Identifier: MIT
#include "base/path.h"

#include <string.h>

#include "base/buffer.h"

char *path_join(const char *folder, const char *path)
{
	struct buffer joined = { 0 };

	if (path[0] != '/') {
		buffer_add_text(&joined, folder);
		if (path[0] && strcmp(folder, "/") != 0)
			buffer_add_text(&joined, "/");
	}
	buffer_add_text(&joined, path);
	return buffer_take(&joined);
}

char *path_parent(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && slash != path ? strndup(path, slash - path) : strdup("/");
}

char *path_absolute(const char *path)
{
	auto_free char *here = path[0] == '/' ? strdup("/") : getcwd(NULL, 0);

	return here ? path_join(here, path) : NULL;
}

void path_normalise(char *path)
{
	char *end = path;

	for (const char *name = path; *(name += strspn(name, "/"));) {
		size_t size = strcspn(name, "/");

		if (size == 2 && name[0] == '.' && name[1] == '.') {
			end = (char *)memrchr(path, '/', end - path) ?: path;
		} else if (size != 1 || name[0] != '.') {
			*end++ = '/';
			memmove(end, name, size);
			end += size;
		}
		name += size;
	}
	if (end == path)
		*end++ = '/';
	*end = '\0';
}

bool path_ascend(char *path)
{
	char *slash = strrchr(path, '/');

	if (!path[1])
		return false;
	slash[slash == path] = '\0';
	return true;
}

bool path_is_within(const char *path, const char *folder)
{
	if (folder[0] && !folder[1])
		return true;
	/* Most pairs differ within a few bytes, long before a call to strlen() would pay. */
	while (*folder && *folder == *path)
		folder++, path++;
	return !*folder && (!*path || *path == '/');
}
