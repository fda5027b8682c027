// SPDX-License-Identifier: MIT
#include "base/install.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <string.h>

#include "base/cleanup.h"

static char *find_below(const char *prefix, const char *part)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/%s", prefix, part) >= (int)sizeof(path))
		return NULL;
	return access(path, F_OK) ? NULL : strdup(path);
}

static char *own_file(void)
{
	static const char anchor;
	struct link_map *map = NULL;
	char path[PATH_MAX];
	ssize_t size;
	Dl_info info;

	/* The main program's entry has an empty name. */
	if (dladdr1(&anchor, &info, (void **)&map, RTLD_DL_LINKMAP) && map && map->l_name[0])
		return realpath(map->l_name, NULL);
	/* The kernel's answer is canonical. */
	size = readlink("/proc/self/exe", path, sizeof(path));
	return size > 0 && size < (ssize_t)sizeof(path) ? strndup(path, size) : NULL;
}

/* Cuts the last name off PATH, and returns it. */
static const char *cut_name(char *path)
{
	char *slash = strrchr(path, '/');

	if (!slash)
		return "";
	*slash = '\0';
	return slash + 1;
}

/* A program in /tmp/x is in no prefix, and must not trust what anyone put into /tmp/share. */
static bool cut_to_prefix(char *file)
{
	const char *folder;

	cut_name(file);
	folder = cut_name(file);
	if (!strcmp(folder, "sbx"))
		return !strcmp(cut_name(file), "libexec");
	if (strstr(folder, "-linux-"))
		folder = cut_name(file);
	return !strcmp(folder, "bin") || !strcmp(folder, "lib") || !strcmp(folder, "lib64");
}

char *install_find(const char *part)
{
	auto_free char *prefix = own_file();
	char *found = prefix && cut_to_prefix(prefix) ? find_below(prefix, part) : NULL;

	return found ?: find_below(SBX_PREFIX, part);
}

char *install_find_beside_worker(const char *name)
{
	auto_free char *folder = install_find(INSTALL_WORKER);

	if (!folder)
		return NULL;
	cut_name(folder);
	return find_below(folder, name);
}
