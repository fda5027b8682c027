// SPDX-License-Identifier: MIT
/* Seeing and removing the projects' caches. */
#include <fcntl.h>
#include <string.h>

#include "base/field.h"
#include "base/file.h"
#include "base/path.h"
#include "base/system.h"
#include "lib/listing.h"
#include "policy/implied/caches.h"
#include "workspace/tree.h"

/* Returns the folder of all projects' caches, or -errno. */
static int open_projects(char **path)
{
	auto_free char *given = path_join(getenv("HOME") ?: "/nonexistent", ".cache");
	auto_free char *caches = given ? realpath(given, NULL) : NULL;

	*path = caches ? path_join(caches, "sbx/" CACHES_PROJECTS) : NULL;
	return *path ? open_exact(AT_FDCWD, *path) : -errno;
}

static struct json_object *describe(int top_fd, const char *top, const char *tag)
{
	struct json_object *item = json_object_new_object();
	auto_close int fd = open_exact(top_fd, tag);
	auto_free char *path = path_join(top, tag);
	char project[PATH_MAX] = "", current[CACHE_TAG_SIZE];
	bool is_known = readlinkat(fd, CACHE_PROJECT, project, sizeof(project) - 1) > 0;
	struct tree_size size = { 0 };
	int ret = is_known ? cache_tag(project, current) : -ENOENT;

	tree_measure(fd, &size, NULL);
	field_set_escaped(item, "project", project);
	field_set_number(item, "bytes", size.bytes);
	field_set_flag(item, "stale", ret == -ENOENT || (!ret && strcmp(current, tag) != 0));
	field_set_escaped(item, "path", path ?: tag);
	return item;
}

/* Lists the caches. Given REMOVES, removes those that it selects, and lists only them. */
static int visit(bool (*removes)(struct json_object *item, const char *tag, const char *own),
		 const char *own, char **json, struct sbx_error *err)
{
	auto_json struct json_object *list = json_object_new_array();
	auto_free char *top = NULL;
	auto_close int fd = open_projects(&top);
	auto_closedir DIR *dir = fd < 0 ? NULL : file_list(fd, ".");
	const struct dirent *entry;
	int ret = 0;

	if (!dir && fd != -ENOENT)
		return error_system(err, fd < 0 ? fd : errno, "cannot list ~/" CACHES_BELOW_HOME);
	while (!ret && dir && (entry = file_list_next(dir))) {
		auto_json struct json_object *item = describe(fd, top, entry->d_name);

		if (removes && !removes(item, entry->d_name, own))
			continue;
		ret = removes ? tree_remove(fd, entry->d_name, err) : 0;
		json_object_array_add(list, take_ptr(&item));
	}
	return ret ?: listing_give(list, json, err);
}

int sbx_cache_list(char **json, struct sbx_error *err)
{
	return visit(NULL, NULL, json, err);
}

static bool is_stale(struct json_object *item, const char *tag, const char *own)
{
	return field_flag(item, "stale");
}

static bool is_chosen(struct json_object *item, const char *tag, const char *own)
{
	return !own || !strcmp(tag, own);
}

int sbx_cache_prune(bool all, char **json, struct sbx_error *err)
{
	return visit(all ? is_chosen : is_stale, NULL, json, err);
}

int sbx_cache_remove(const char *project, char **json, struct sbx_error *err)
{
	auto_free char *real = realpath(project, NULL);
	char tag[CACHE_TAG_SIZE];
	int ret = real ? cache_tag(real, tag) : -errno;

	if (ret)
		return error_system(err, ret, "cannot find %s", project);
	return visit(is_chosen, tag, json, err);
}
