// SPDX-License-Identifier: MIT
#include "pool/worker/files/place.h"

#include <limits.h>
#include <string.h>

#include "pool/worker/files/limits.h"

static size_t trimmed_size(const char *path, size_t size)
{
	while (size > 1 && path[size - 1] == '/')
		size--;
	return size;
}

char *place_trim(const char *path)
{
	return strndup(path, trimmed_size(path, strlen(path)));
}

char *place_parent(const char *path)
{
	const char *slash = memrchr(path, '/', trimmed_size(path, strlen(path)));

	return slash ? strndup(path, trimmed_size(path, slash + 1 - path)) : strdup(".");
}

char *place_follow(const char *path)
{
	auto_free char *at = strdup(path);

	for (int links = 0; at && links <= FILES_SYMLINKS_MAX; links++) {
		char target[PATH_MAX];
		ssize_t size = readlink(at, target, sizeof(target));
		const char *slash = strrchr(at, '/');
		char *next;

		if (size <= 0)
			return take_ptr(&at);
		if (asprintf(&next, "%.*s%.*s",
			     slash && target[0] != '/' ? (int)(slash + 1 - at) : 0, at, (int)size,
			     target) < 0)
			return NULL;
		free(at);
		at = next;
	}
	errno = at ? ELOOP : ENOMEM;
	return NULL;
}
