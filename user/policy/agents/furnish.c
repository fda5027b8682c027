// SPDX-License-Identifier: MIT
/* A sandbox may be changing the folder, so no symlink in it is followed and no FIFO waited for. */
#include "policy/agents/furnish.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/field.h"
#include "base/file.h"
#include "base/path.h"
#include "base/system.h"
#include "policy/agents/known.h"

#define AGENT_FILE_MAX (64U << 20)
/* Beside each copy lies what was last put into it, to tell the user's changes from the agent's. */
#define GIVEN_SUFFIX ".sbx-given"

/* An absent file is an empty one. */
static int read_regular(int dir_fd, const char *path, struct buffer *out)
{
	auto_close int fd =
		openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return errno == ENOENT ? 0 : -errno;
	return S_ISREG(st.st_mode) ? file_read_fd(fd, AGENT_FILE_MAX, out) : -EBADFD;
}

static int remove_name(int dir_fd, const char *name)
{
	return unlinkat(dir_fd, name, 0) < 0 && errno != ENOENT ? -errno : 0;
}

/* Unlike file_replace(), it opens nothing that is there. An empty TEXT removes the file. */
static int put(int dir_fd, const char *name, const char *text)
{
	auto_close int fd = -1;
	char draft[NAME_MAX];
	int ret;

	if (!*text)
		return remove_name(dir_fd, name);
	snprintf(draft, sizeof(draft), ".sbx-draft-%d-%llx", gettid(),
		 (unsigned long long)clock_wall_us());
	fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	ret = fd < 0 ? -errno : file_write_fd(fd, text, strlen(text));
	if (!ret && renameat(dir_fd, draft, dir_fd, name) < 0)
		ret = -errno;
	if (ret)
		unlinkat(dir_fd, draft, 0);
	return ret;
}

/* What the agent has made under that name stays, unless it is a login in place of the user's. */
static int put_link(int dir_fd, const char *name, const struct agent_file *file)
{
	char target[PATH_MAX] = "";
	bool is_link = readlinkat(dir_fd, name, target, sizeof(target) - 1) > 0;
	int ret = 0;

	if (!strcmp(target, file->source ?: ""))
		return 0;
	if (is_link || file->item->kind == ITEM_LOGIN)
		ret = remove_name(dir_fd, name);
	if (!ret && file->source && symlinkat(file->source, dir_fd, name) < 0 && errno != EEXIST)
		ret = -errno;
	return ret;
}

/* Comments are accepted. Returns NULL for anything but an object or no text. */
static struct json_object *parse_object(const struct buffer *text)
{
	auto_json struct json_object *json =
		text->size ? json_tokener_parse(text->data) : json_object_new_object();

	return json_object_is_type(json, json_type_object) ? take_ptr(&json) : NULL;
}

/* A damaged or oversized one starts afresh. */
static struct json_object *parse_sandbox_object(const struct buffer *text)
{
	auto_json struct json_object *json = NULL;

	if (text->size)
		json_parse(text->data, text->size, JSON_TOKENER_DEFAULT_DEPTH, &json, NULL);
	return json_object_is_type(json, json_type_object) ? take_ptr(&json)
							   : json_object_new_object();
}

/* Makes in COPY the changes that lead from the object OLD, which may be NULL, to NEW. */
static void follow_changes(struct json_object *copy, struct json_object *old,
			   struct json_object *new)
{
	if (old) {
		json_object_object_foreach(old, key, value) {
			(void)value;
			if (!json_object_object_get_ex(new, key, NULL))
				json_object_object_del(copy, key);
		}
	}
	json_object_object_foreach(new, key, value) {
		struct json_object *inner = field_get(copy, key, json_type_object);

		if (inner && json_object_is_type(value, json_type_object))
			follow_changes(inner, field_get(old, key, json_type_object), value);
		else if (!json_object_equal(json_object_object_get(old, key), value) ||
			 !json_object_object_get_ex(copy, key, NULL))
			json_object_object_add(copy, key, json_object_get(value));
	}
}

static int put_merged(int dir_fd, const char *name, const struct buffer *before,
		      const struct buffer *wanted)
{
	auto_buffer struct buffer text = { 0 };
	int ret = read_regular(dir_fd, name, &text);
	auto_json struct json_object *copy = parse_sandbox_object(&text);
	auto_json struct json_object *old = parse_sandbox_object(before);
	auto_json struct json_object *new = parse_object(wanted);
	const char *merged;

	if (ret || !copy || !old || !new)
		return ret ?: -ENOMEM;
	follow_changes(copy, old, new);
	merged = json_text(copy);
	return merged ? put(dir_fd, name, json_object_object_length(copy) ? merged : "") : -ENOMEM;
}

static int put_copy(int dir_fd, const char *name, enum item_kind kind, const struct buffer *wanted)
{
	auto_buffer struct buffer before = { 0 };
	const char *text = wanted->data ?: "";
	char record[NAME_MAX];
	int ret;

	snprintf(record, sizeof(record), "%s" GIVEN_SUFFIX, name);
	ret = read_regular(dir_fd, record, &before);
	if (ret || (!strcmp(before.data ?: "", text) &&
		    (!*text || !faccessat(dir_fd, name, F_OK, AT_SYMLINK_NOFOLLOW))))
		return ret;
	ret = kind == ITEM_JSON ? put_merged(dir_fd, name, &before, wanted)
				: put(dir_fd, name, text);
	return ret ?: put(dir_fd, record, text);
}

static int filter(const struct agent_file *file, const struct filter_facts *facts,
		  struct buffer *out, struct sbx_error *err)
{
	const struct agent_item *item = file->item;
	auto_json struct json_object *json = NULL;
	auto_buffer struct buffer text = { 0 };
	int ret = file->source ? read_regular(AT_FDCWD, file->source, &text) : 0;

	if (ret)
		return error_system(err, ret, "cannot read %s", file->source);
	if (item->kind == ITEM_JSON) {
		json = parse_object(&text);
		if (!json)
			return error_set(err, SBX_ERR_INVALID, "%s is not a JSON object",
					 file->source ?: item->from);
		if (item->filter_json)
			item->filter_json(json, facts);
		if (json_object_object_length(json))
			buffer_add_text(out, json_text(json) ?: "");
	} else if (item->filter_text) {
		item->filter_text(text.data ?: "", facts, out);
	} else {
		buffer_add_text(out, text.data ?: "");
	}
	return out->failed ? error_memory(err) : 0;
}

/* Returns the folder that the file goes into, or -errno. */
static int open_folder(const struct agent_file *file)
{
	const char *slash = strchr(file->item->to, '/');
	auto_close int fd = open_exact(AT_FDCWD, file->folder);
	char name[NAME_MAX];

	if (fd < 0 || !slash)
		return fd < 0 ? fd : take_fd(&fd);
	snprintf(name, sizeof(name), "%.*s", (int)(slash - file->item->to), file->item->to);
	if (mkdirat(fd, name, 0700) < 0 && errno != EEXIST)
		return -errno;
	return open_exact(fd, name);
}

static bool has_login(const struct policy *policy, const char *folder)
{
	for (size_t i = 0; i < policy->agent_file_count; i++) {
		const struct agent_file *file = &policy->agent_files[i];

		if (file->item->kind == ITEM_LOGIN && !strcmp(file->folder, folder))
			return file->source;
	}
	return false;
}

static int furnish(const struct policy *policy, const struct agent_file *file,
		   struct sbx_error *err)
{
	const struct filter_facts facts = { policy->workspace, has_login(policy, file->folder) };
	const struct agent_item *item = file->item;
	bool is_copy = item->kind == ITEM_JSON || item->kind == ITEM_TEXT;
	auto_buffer struct buffer wanted = { 0 };
	auto_close int fd = open_folder(file);
	int ret = is_copy ? filter(file, &facts, &wanted, err) : 0;

	if (ret)
		return ret;
	if (fd < 0)
		ret = fd;
	else if (is_copy)
		ret = put_copy(fd, basename(item->to), item->kind, &wanted);
	else
		ret = put_link(fd, basename(item->to), file);
	if (!ret)
		return 0;
	ret = error_system(err, ret, "cannot prepare %s/%s", file->folder, item->to);
	error_hint(err, "~/.cache must be writable; `sbxctl cache remove` starts afresh");
	return ret;
}

int agents_furnish(const struct policy *policy, struct sbx_error *err)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < policy->agent_file_count; i++)
		ret = furnish(policy, &policy->agent_files[i], err);
	return ret;
}
