// SPDX-License-Identifier: MIT
#include "base/install.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <string.h>

#include "base/cleanup.h"

/* From PREFIX/lib/TRIPLET/libsbx.so, the prefix is three names up. */
#define LEVELS_MAX 3

static char *find_below(const char *prefix, const char *part)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/%s", prefix, part) >= (int)sizeof(path))
		return NULL;
	return access(path, F_OK) ? NULL : strdup(path);
}

static char *own_file(int *levels)
{
	static const char anchor;
	struct link_map *map = NULL;
	Dl_info info;

	/* The main program's entry has an empty name. */
	if (dladdr1(&anchor, &info, (void **)&map, RTLD_DL_LINKMAP) && map && map->l_name[0]) {
		*levels = strstr(map->l_name, "-linux-") ? LEVELS_MAX : LEVELS_MAX - 1;
		return realpath(map->l_name, NULL);
	}
	*levels = LEVELS_MAX - 1;
	return realpath("/proc/self/exe", NULL);
}

char *install_find(const char *part)
{
	int levels;
	auto_free char *prefix = own_file(&levels);

	for (int up = 1; prefix && up <= levels; up++) {
		char *slash = strrchr(prefix, '/');
		char *found;

		if (!slash)
			break;
		*slash = '\0';
		found = up > 1 ? find_below(prefix, part) : NULL;
		if (found)
			return found;
	}
	return find_below(SBX_PREFIX, part);
}
