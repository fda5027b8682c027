// SPDX-License-Identifier: MIT
#include "base/user_agent.h"

#include <limits.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/path.h"

static bool is_ours_alone(const struct stat *st)
{
	return S_ISDIR(st->st_mode) && st->st_uid == geteuid() &&
	       !(st->st_mode & (S_IWGRP | S_IWOTH));
}

/* After su or sudo, the variable may still name another user's folder. */
static void choose_folder(char folder[PATH_MAX])
{
	const char *named = secure_getenv("XDG_RUNTIME_DIR");
	auto_free char *runtime = named && *named == '/' ? realpath(named, NULL) : NULL;
	struct stat st;

	if (runtime && !stat(runtime, &st) && is_ours_alone(&st))
		snprintf(folder, PATH_MAX, "%s/" USER_AGENT_FOLDER, runtime);
	else
		snprintf(folder, PATH_MAX, USER_AGENT_FALLBACK, geteuid());
}

int user_agent_locate(bool make, char **socket, struct sbx_error *err)
{
	char folder[PATH_MAX];
	struct stat st;
	int ret = 0;

	choose_folder(folder);
	if ((make && mkdir(folder, 0700) < 0 && errno != EEXIST) || lstat(folder, &st) < 0)
		ret = error_system(err, errno, "cannot keep your agent's socket in %s", folder);
	else if (!is_ours_alone(&st))
		ret = error_set(err, SBX_ERR_FORBIDDEN,
				"%s, which is for your agent's socket, is not yours alone", folder);
	if (ret) {
		error_hint(err, "set XDG_RUNTIME_DIR to a folder that only you can write");
		return ret;
	}
	*socket = path_join(folder, USER_AGENT_SOCKET);
	return *socket ? 0 : error_memory(err);
}

bool user_agent_is_at(const char *path)
{
	auto_free char *given = path_absolute(path);
	char folder[PATH_MAX];

	if (!given)
		return false;
	path_normalise(given);
	if (strcmp(basename(given), USER_AGENT_SOCKET) != 0)
		return false;
	choose_folder(folder);
	return path_ascend(given) && !strcmp(given, folder);
}

/* Root's state has a fixed place. */
static char *find_state(void)
{
	const char *state = secure_getenv("XDG_STATE_HOME"), *home = secure_getenv("HOME");

	if (!geteuid())
		return NULL;
	if (state && *state == '/')
		return strdup(state);
	return home && *home == '/' ? path_join(home, ".local/state") : NULL;
}

/* The kernel keeps them sorted. Some ways to log in repeat the primary group, and others do not. */
static char *list_groups(void)
{
	int count = getgroups(0, NULL);
	auto_free gid_t *groups = calloc(count + 1, sizeof(gid_t));
	auto_buffer struct buffer text = { 0 };

	count = groups ? getgroups(count, groups) : 0;
	for (int i = 0; i < count; i++)
		if (groups[i] != getegid())
			buffer_printf(&text, "%u ", groups[i]);
	return buffer_take(&text);
}

struct json_object *user_agent_traits(const char *config)
{
	struct json_object *traits = json_object_new_object();
	auto_free char *file = config && *config ? path_absolute(config) : NULL;
	auto_free char *state = find_state();
	auto_free char *groups = list_groups();

	if (file)
		path_normalise(file);
	if (state)
		path_normalise(state);
	field_set_text(traits, "version", SBX_VERSION);
	field_set_text(traits, "config", file);
	field_set_text(traits, "state", state);
	field_set_text(traits, "groups", groups);
	field_set_flag(traits, "no_new_privs", prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) > 0);
	return traits;
}

const char *user_agent_compare(struct json_object *ours, struct json_object *theirs)
{
	static const struct {
		const char *key;
		const char *difference;
	} traits[] = {
		{ "version", "another version of sbx" },       { "config", "another SBX_CONFIG" },
		{ "state", "another HOME or XDG_STATE_HOME" }, { "groups", "other groups" },
		{ "no_new_privs", "no_new_privs set" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(traits); i++)
		if (!json_object_equal(json_object_object_get(ours, traits[i].key),
				       json_object_object_get(theirs, traits[i].key)))
			return traits[i].difference;
	return NULL;
}
