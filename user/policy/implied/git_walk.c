// SPDX-License-Identifier: MIT
#include "policy/implied/git_walk.h"

#include <string.h>

#include "base/path.h"

#define OPTIONAL ":(optional)"

void walk_fail_limit(struct walk *walk, const char *path)
{
	if (walk->error)
		return;
	walk->error =
		error_set(walk->resolver->err, SBX_ERR_LIMIT,
			  "cannot protect the git repository: too much to follow at %s", path);
	error_hint(walk->resolver->err, "check that path, or set fs.protect_git to false");
}

/* An earlier command may have taken the permission away, to hide what the next must not write. */
static void fail_closed_off(struct walk *walk, const char *path)
{
	if (walk->error)
		return;
	walk->error = error_system(walk->resolver->err, EACCES,
				   "cannot protect the git repository: cannot read %s", path);
	error_hint(walk->resolver->err, "restore the permissions, or set fs.protect_git to false");
}

void walk_fail_memory(struct walk *walk)
{
	walk->error = walk->error ?: view_check(walk->view, walk->resolver->err);
	walk->error = walk->error ?: error_memory(walk->resolver->err);
}

const char *walk_keep(struct walk *walk, char *path)
{
	size_t count = walk->string_count;
	char **strings = walk->strings;

	if (path && (count == GIT_STEPS_MAX || strlen(path) > PATTERN_SIZE_MAX))
		walk_fail_limit(walk, path);
	if (!walk->error && !(count & (count - 1)))
		strings = reallocarray(strings, count ? count * 2 : 1, sizeof(*strings));
	if (strings)
		walk->strings = strings;
	if (!path || !strings || walk->error) {
		free(path);
		walk_fail_memory(walk);
		return "/";
	}
	return strings[walk->string_count++] = path;
}

const char *walk_join(struct walk *walk, const char *folder, const char *path)
{
	return walk_keep(walk, path_join(folder, path));
}

const char *walk_real(struct walk *walk, const char *path)
{
	return walk_keep(walk, view_resolve(walk->view, path));
}

mode_t walk_type(struct walk *walk, const char *folder, const char *name)
{
	return view_type(walk->view, walk_real(walk, walk_join(walk, folder, name)));
}

bool walk_is_new(struct walk *walk, const char *role, const char *path)
{
	auto_buffer struct buffer key = { 0 };

	if (walk->depth > GIT_DEPTH_MAX || json_object_object_length(walk->seen) >= GIT_PATHS_MAX)
		walk_fail_limit(walk, path);
	buffer_printf(&key, "%s\n%s", role, path);
	if (walk->error || (!key.failed && json_object_object_get_ex(walk->seen, key.data, NULL)))
		return false;
	if (key.failed || json_object_object_add(walk->seen, key.data, NULL))
		walk_fail_memory(walk);
	return !walk->error;
}

void walk_protect(struct walk *walk, enum rule_kind kind, const char *path, const char *reason)
{
	/* A hooksPath of /dev/null is how hooks are switched off. */
	if (strcmp(path, "/dev/null") != 0 &&
	    walk_is_new(walk, kind == RULE_GUARD ? "guarded" : "protected", path))
		walk->error = resolver_protect(walk->resolver, kind, path, reason);
}

const struct buffer *walk_content(struct walk *walk, const char *path, bool folder)
{
	static const struct buffer empty;
	const struct buffer *content = &empty;
	int ret;

	path = walk_real(walk, path);
	ret = folder ? view_list(walk->view, path, &content)
		     : view_read(walk->view, path, GIT_FILE_MAX, &content);
	if (ret == -EFBIG)
		walk_fail_limit(walk, path);
	else if (ret == -EACCES && path_is_within(path, walk->resolver->policy->workspace))
		fail_closed_off(walk, path);
	else if (ret && ret != -ENOENT && ret != -ENOTDIR && ret != -EBADFD && ret != -EACCES &&
		 ret != -ENAMETOOLONG && !walk->error)
		walk->error = error_system(walk->resolver->err, ret, "cannot read %s", path);
	return ret || walk->error ? &empty : content;
}

const char *walk_next_name(const struct buffer *list, const char *name)
{
	size_t at = name ? name - list->data + strlen(name) + 1 : 0;

	return at < list->size ? list->data + at : NULL;
}

const char *walk_pointer(struct walk *walk, const char *folder, const char *name, const char *label)
{
	const struct buffer *text = walk_content(walk, walk_join(walk, folder, name), false);
	size_t skip = strlen(label), size = text->size;

	while (size && (text->data[size - 1] == '\n' || text->data[size - 1] == '\r'))
		size--;
	if (size <= skip || strncmp(text->data, label, skip) != 0)
		return NULL;
	return walk_join(walk, folder, walk_keep(walk, strndup(text->data + skip, size - skip)));
}

const char *walk_expand(struct walk *walk, const char *folder, const char *value)
{
	const char *home;

	if (!strncmp(value, OPTIONAL, strlen(OPTIONAL)))
		value += strlen(OPTIONAL);
	home = strncmp(value, "~/", 2) ? NULL : resolver_home(walk->resolver);
	return home ? walk_join(walk, home, value + 1 + strspn(value + 1, "/"))
		    : walk_join(walk, folder, value);
}

void walk_done(struct walk *walk)
{
	for (size_t i = 0; i < walk->string_count; i++)
		free(walk->strings[i]);
	free(walk->strings);
	json_object_put(walk->seen);
	buffer_done(&walk->folders);
	buffer_done(&walk->programs);
}
