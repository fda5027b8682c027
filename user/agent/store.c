// SPDX-License-Identifier: MIT
#include "agent/store.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/system.h"
#include "rules/name.h"

#define SYSTEM_STATE "/var/lib/sbx"
/* The suffix is the format's version. */
#define POLICIES "policies.v1"
#define POLICIES_PER_USER_MAX 256

int store_open(struct store *store, const char *path, bool needed, struct sbx_error *err)
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME") ?: "";
	auto_buffer struct buffer chosen = { 0 };
	bool has_place = true;
	int ret = 0;

	if (path || !geteuid()) {
		buffer_add_text(&chosen, path ?: SYSTEM_STATE);
	} else if (state && *state == '/') {
		buffer_printf(&chosen, "%s/sbx", state);
	} else {
		buffer_printf(&chosen, "%s/.local/state/sbx", home);
		has_place = *home == '/' && !access(home, F_OK);
	}
	if (chosen.failed)
		return error_memory(err);
	if (needed || has_place)
		ret = file_make_dirs(chosen.data, 0700);
	*store = (struct store){ .writable = true, .opened_us = clock_wall_us() };
	store->path = ret ? NULL : realpath(chosen.data, NULL);
	if (needed && !store->path)
		return error_system(err, ret ?: errno, "cannot make the state folder %s",
				    chosen.data);
	return 0;
}

void store_done(struct store *store)
{
	free(take_ptr(&store->path));
}

uint64_t store_revision(const struct store *store, uid_t uid)
{
	return store->opened_us + store->changes[0] + store->changes[uid % STORE_COUNTERS];
}

/* For an empty NAME, the user's folder. */
static int locate(const struct store *store, uid_t uid, const char *name, char path[PATH_MAX])
{
	if (!store->path)
		return -ENOENT;
	return snprintf(path, PATH_MAX, "%s/" POLICIES "/%u/%s", store->path, uid, name) < PATH_MAX
		       ? 0
		       : -ENAMETOOLONG;
}

/* Drafts that a crash left have names that no policy can have. */
static void list_user(const struct store *store, uid_t uid, struct json_object *list)
{
	auto_closedir DIR *dir = NULL;
	const struct dirent *entry;
	char path[PATH_MAX];

	if (!locate(store, uid, "", path))
		dir = file_list(AT_FDCWD, path);
	while (list && dir && (entry = file_list_next(dir))) {
		struct json_object *item;

		if (policy_name_check(entry->d_name, NULL))
			continue;
		item = json_object_new_object();
		field_set_text(item, "name", entry->d_name);
		field_set_number(item, "uid", uid);
		field_set_flag(item, "preset", false);
		json_object_array_add(list, item);
	}
}

static bool is_full(const struct store *store, uid_t uid)
{
	auto_json struct json_object *list = json_object_new_array();

	list_user(store, uid, list);
	return !list || json_object_array_length(list) >= POLICIES_PER_USER_MAX;
}

int store_put(struct store *store, uid_t uid, const char *name, const struct buffer *text,
	      struct sbx_error *err)
{
	char path[PATH_MAX];
	int ret = policy_name_check(name, err);

	if (ret)
		return ret;
	if (!store->writable)
		return error_set(err, SBX_ERR_UNAVAILABLE, "a private agent keeps no policies");
	ret = locate(store, uid, "", path) ?: file_make_dirs(path, 0700);
	ret = ret ?: locate(store, uid, name, path);
	if (!ret && access(path, F_OK) && is_full(store, uid))
		return error_set(err, SBX_ERR_LIMIT, "a user may have %d loaded policies",
				 POLICIES_PER_USER_MAX);
	ret = ret ?: file_replace(AT_FDCWD, path, text->data, text->size, 0600);
	if (ret)
		return error_system(err, ret, "cannot store the policy \"%s\"", name);
	store->changes[uid % STORE_COUNTERS]++;
	return 0;
}

static int not_found(const char *name, struct sbx_error *err)
{
	int ret = error_set(err, SBX_ERR_NOT_FOUND, "there is no policy \"%.100s\"", name);

	if (strchr(name, '/') || strstr(name, ".json"))
		error_hint(err, "this takes a name. `sbxctl policy check` shows a file's rules");
	else
		error_hint(err, "`sbxctl policy list` shows the names; a file's name needs a slash "
				"or must end in .json");
	return ret;
}

int store_get(const struct store *store, uid_t uid, const char *name, struct sbx_error *err)
{
	auto_buffer struct buffer text = { 0 };
	const uid_t owners[] = { uid, 0 };
	char path[PATH_MAX];
	int ret = -ENOENT;

	for (size_t i = 0; ret == -ENOENT && i < 2 && !policy_name_check(name, NULL); i++)
		ret = locate(store, owners[i], name, path)
			      ?: file_read(AT_FDCWD, path, POLICY_FILE_MAX, &text);
	if (ret == -ENOENT)
		return not_found(name, err);
	ret = ret ?: memfd_from(text.data, text.size);
	return ret < 0 ? error_system(err, ret, "cannot read the policy \"%s\"", name) : ret;
}

static bool has(const struct store *store, uid_t uid, const char *name)
{
	char path[PATH_MAX];

	return !locate(store, uid, name, path) && !access(path, F_OK);
}

bool store_is_roots(const struct store *store, uid_t uid, const char *name)
{
	return !policy_name_check(name, NULL) && has(store, 0, name) &&
	       (!uid || !has(store, uid, name));
}

int store_remove(struct store *store, uid_t uid, const char *name, struct sbx_error *err)
{
	char path[PATH_MAX];
	int ret = policy_name_check(name, err);

	if (ret)
		return ret;
	if (!store->writable)
		return error_set(err, SBX_ERR_UNAVAILABLE, "a private agent removes no policies");
	ret = locate(store, uid, name, path) ?: (unlink(path) < 0 ? -errno : 0);
	if (ret == -ENOENT && has(store, 0, name))
		return error_set(err, SBX_ERR_FORBIDDEN, "the policy \"%s\" belongs to root", name);
	if (ret == -ENOENT)
		return not_found(name, err);
	if (ret)
		return error_system(err, ret, "cannot remove the policy \"%s\"", name);
	store->changes[uid % STORE_COUNTERS]++;
	return 0;
}

struct json_object *store_list(const struct store *store, uid_t uid)
{
	struct json_object *list = json_object_new_array();
	auto_closedir DIR *users = NULL;
	const struct dirent *entry;
	char path[PATH_MAX];

	list_user(store, 0, list);
	if (uid)
		list_user(store, uid, list);
	else if (store->path && snprintf(path, PATH_MAX, "%s/" POLICIES, store->path) < PATH_MAX)
		users = file_list(AT_FDCWD, path);
	while (users && (entry = file_list_next(users)))
		if (strtoul(entry->d_name, NULL, 10))
			list_user(store, strtoul(entry->d_name, NULL, 10), list);
	return list;
}
