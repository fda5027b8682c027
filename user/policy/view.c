// SPDX-License-Identifier: MIT
#include "policy/view.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <time.h>

#include "base/file.h"
#include "base/path.h"
#include "policy/view_entry.h"
#include "rules/floor.h"

/* A change time is as coarse as the kernel's tick, or as 2 s where it has no fraction. */
#define SETTLED_NS 20000000LL
#define SETTLED_COARSE_NS 3000000000LL
#define HASH_FACTOR 0x9e3779b97f4a7c15ULL

struct view *view_new(void)
{
	return calloc(1, sizeof(struct view));
}

void view_free(struct view *view)
{
	struct entry *entry = view->entries;

	HASH_CLEAR(hh, view->entries);
	while (entry) {
		struct entry *next = entry->hh.next;

		buffer_done(&entry->content);
		free(entry);
		entry = next;
	}
	while (view->variables) {
		struct variable *variable = view->variables;

		view->variables = variable->next;
		free(variable->value);
		free(variable);
	}
	watch_free(view->listener.watch);
	buffer_done(&view->listener.unheard);
	free(view->root);
	buffer_done(&view->host_paths);
	free(view);
}

int view_check(const struct view *view, struct sbx_error *err)
{
	if (view->error == -E2BIG)
		return error_set(err, SBX_ERR_LIMIT,
				 "the policy depends on more than %d paths or %u MiB of files",
				 VIEW_ENTRIES_MAX, VIEW_BYTES_MAX >> 20);
	if (view->error == -ENOMEM)
		return error_memory(err);
	return view->error ? error_system(err, view->error, "cannot resolve the policy's paths")
			   : 0;
}

static int fail(struct view *view, int error)
{
	view->error = view->error ?: error;
	return view->error;
}

bool entry_is_settled(const struct stat *st)
{
	struct timespec now;
	long long age_ns;

	/* The folders of /proc and /sys have no size, and their times ignore their content. */
	if (S_ISDIR(st->st_mode) && !st->st_size)
		return false;
	clock_gettime(CLOCK_REALTIME, &now);
	if (st->st_ctim.tv_sec > now.tv_sec || st->st_ctim.tv_sec < now.tv_sec - 60)
		return st->st_ctim.tv_sec < now.tv_sec;
	age_ns = (now.tv_sec - st->st_ctim.tv_sec) * 1000000000LL + now.tv_nsec -
		 st->st_ctim.tv_nsec;
	return age_ns > (st->st_ctim.tv_nsec ? SETTLED_NS : SETTLED_COARSE_NS);
}

static int read_link(const char *path, struct buffer *out)
{
	char target[PATH_MAX];
	ssize_t size = readlink(path, target, sizeof(target));

	if (size < 0)
		return -errno;
	buffer_add(out, target, size);
	return out->failed ? -ENOMEM : 0;
}

static void look(struct view *view, struct entry *entry)
{
	struct stat st;
	int ret;

	if (lstat(entry->path, &st) < 0) {
		entry->error = -errno;
		if (entry->error == -ENOMEM)
			fail(view, -ENOMEM);
		return;
	}
	entry->stat = (struct view_stat){ st.st_mode & S_IFMT, st.st_dev, st.st_ino };
	entry->owner = st.st_uid;
	entry->changed = st.st_ctim;
	entry->settled = entry_is_settled(&st);
	if (!S_ISLNK(st.st_mode) || path_is_within(entry->path, "/proc"))
		return;
	ret = read_link(entry->path, &entry->content);
	if (ret)
		fail(view, ret);
}

/* A word at a time: uthash's own took a tenth of resolving a preset. */
static unsigned int hash_path(const char *path, size_t size)
{
	uint64_t hash = size, word;

	for (; size >= sizeof(word); path += sizeof(word), size -= sizeof(word)) {
		memcpy(&word, path, sizeof(word));
		hash = (hash ^ word) * HASH_FACTOR;
		hash ^= hash >> 32;
	}
	for (word = 0; size--;)
		word = word << 8 | (unsigned char)path[size];
	return (hash ^ word) * HASH_FACTOR >> 32;
}

/* Finds or adds the entry for the first SIZE bytes of PATH, and those of its folders. */
static struct entry *find(struct view *view, const char *path, size_t size)
{
	unsigned int hash = hash_path(path, size);
	struct entry *entry, *parent = NULL;

	if (view->error)
		return NULL;
	HASH_FIND_BYHASHVALUE(hh, view->entries, path, size, hash, entry);
	if (entry)
		return entry;
	if (size > 2 * (size_t)PATH_MAX) {
		fail(view, -ENAMETOOLONG);
		return NULL;
	}
	if (size > 1) {
		const char *slash = memrchr(path, '/', size);

		parent = find(view, path, slash && slash != path ? slash - path : 1);
		if (!parent)
			return NULL;
	}
	view->bytes += size;
	if (HASH_COUNT(view->entries) >= VIEW_ENTRIES_MAX || view->bytes > VIEW_BYTES_MAX) {
		fail(view, -E2BIG);
		return NULL;
	}
	entry = calloc(1, sizeof(*entry) + size + 1);
	if (entry) {
		memcpy(entry->path, path, size);
		HASH_ADD_KEYPTR_BYHASHVALUE(hh, view->entries, entry->path, size, hash, entry);
	}
	if (!entry || !entry->hh.tbl) {
		free(entry);
		fail(view, -ENOMEM);
		return NULL;
	}
	view->listener.armed = false;
	if (parent) {
		entry->sibling = parent->children;
		parent->children = entry;
	}
	if (!parent || S_ISDIR(parent->stat.type))
		look(view, entry);
	else
		entry->error = parent->stat.type ? -ENOTDIR : parent->error;
	return view->error ? NULL : entry;
}

int view_set_root(struct view *view, const char *root, const struct buffer *host_paths)
{
	view->root = strdup(root);
	buffer_add(&view->host_paths, host_paths->data, host_paths->size);
	return !view->root || view->host_paths.failed ? fail(view, -ENOMEM) : 0;
}

bool view_is_hosts(const struct view *view, const char *path)
{
	const struct buffer *paths = &view->host_paths;

	for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1)
		if (path_is_within(path, paths->data + at))
			return true;
	return !view->root || path_is_within(path, floor_folders[SBX_FS_PROC]);
}

const char *view_locate(const struct view *view, const char *path, char room[VIEW_PATH_SIZE])
{
	if (view_is_hosts(view, path))
		return path;
	snprintf(room, VIEW_PATH_SIZE, "%s%s", view->root, path[1] ? path : "");
	return room;
}

static bool leads_to_mount(const struct view *view, const char *path)
{
	const struct buffer *paths = &view->host_paths;

	for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1)
		if (path_is_within(paths->data + at, path))
			return true;
	for (int fs = 0; fs < SBX_FS_COUNT; fs++)
		if (path_is_within(floor_folders[fs], path))
			return true;
	return false;
}

/* The way to a mount point is made of folders, whatever the image has. "/" stands in for them. */
static struct entry *find_in_tree(struct view *view, const char *path)
{
	char room[VIEW_PATH_SIZE];

	if (view->root && !view_is_hosts(view, path))
		path = leads_to_mount(view, path) ? "/" : view_locate(view, path, room);
	return find(view, path, strlen(path));
}

static struct entry *ask(struct view *view, const char *path, unsigned int question)
{
	struct entry *entry = find_in_tree(view, path);

	if (entry && question & ~entry->asked) {
		entry->asked |= question;
		view->listener.armed = false;
	}
	return entry;
}

int view_lstat(struct view *view, const char *path, struct view_stat *out)
{
	const struct entry *entry = ask(view, path, ASKED_TYPE | ASKED_IDENTITY);

	if (!entry)
		return view->error;
	*out = view_is_hosts(view, path) ? entry->stat : (struct view_stat){ entry->stat.type };
	return 0;
}

mode_t view_type(struct view *view, const char *path)
{
	const struct entry *entry = ask(view, path, ASKED_TYPE);

	return entry ? entry->stat.type : 0;
}

static int open_regular(const char *path)
{
	/* O_NONBLOCK: a FIFO may have taken the name since it was looked at. */
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return -errno;
	return S_ISREG(st.st_mode) ? take_fd(&fd) : -EBADFD;
}

static int read_names(const char *path, size_t limit, struct buffer *out)
{
	auto_closedir DIR *dir = file_list(AT_FDCWD, path);
	size_t total = 0;

	if (!dir)
		return -errno;
	for (struct dirent *item; (item = file_list_next(dir));) {
		total += item->d_reclen;
		if (total > limit)
			return -EFBIG;
		if (item->d_type == DT_DIR || item->d_type == DT_LNK || item->d_type == DT_UNKNOWN)
			buffer_add_string(out, item->d_name);
	}
	return out->failed ? -ENOMEM : 0;
}

static int read_content(const struct entry *entry, struct buffer *out)
{
	auto_close int fd = -1;

	if (S_ISDIR(entry->stat.type))
		return read_names(entry->path, entry->limit, out);
	fd = open_regular(entry->path);
	return fd < 0 ? fd : file_read_fd(fd, entry->limit, out);
}

bool entry_content_is_current(const struct entry *entry)
{
	auto_buffer struct buffer now = { 0 };
	int ret = S_ISLNK(entry->stat.type) ? read_link(entry->path, &now)
					    : read_content(entry, &now);

	return ret == entry->error && now.size == entry->content.size &&
	       (!now.size || !memcmp(now.data, entry->content.data, now.size));
}

static int ask_content(struct view *view, const char *path, mode_t type, size_t limit,
		       const struct buffer **out)
{
	struct entry *entry = ask(view, path, ASKED_TYPE);

	if (!entry)
		return view->error;
	if (entry->stat.type != type)
		return entry->stat.type ? -EBADFD : entry->error;
	if (!(entry->asked & ASKED_CONTENT)) {
		entry->asked |= ASKED_CONTENT;
		view->listener.armed = false;
		entry->limit = limit;
		entry->error = read_content(entry, &entry->content);
		view->bytes += entry->content.size;
		if (view->bytes > VIEW_BYTES_MAX)
			return fail(view, -E2BIG);
	}
	*out = &entry->content;
	return entry->error;
}

int view_read(struct view *view, const char *path, size_t limit, const struct buffer **out)
{
	return ask_content(view, path, S_IFREG, limit, out);
}

int view_list(struct view *view, const char *path, const struct buffer **out)
{
	return ask_content(view, path, S_IFDIR, GIT_FILE_MAX, out);
}

DIR *view_open_folder(struct view *view, const char *path)
{
	const struct entry *entry =
		S_ISDIR(view_type(view, path)) ? ask(view, path, ASKED_STAMP) : NULL;
	DIR *dir = entry ? file_list(AT_FDCWD, entry->path) : NULL;

	/* Taking such a folder for empty would lose the rules for what is in it. */
	if (entry && !dir && errno != EACCES && errno != EPERM && errno != ENOENT &&
	    errno != ENOTDIR)
		fail(view, -errno);
	return dir;
}

int view_list_ending(struct view *view, const char *path, const char *ending, struct buffer *out)
{
	auto_closedir DIR *dir = view_open_folder(view, path);

	if (!dir)
		return -EBADFD;
	for (struct dirent *item; out->size < GIT_FILE_MAX && (item = file_list_next(dir));) {
		size_t size = strlen(item->d_name);

		if (size > strlen(ending) && !strcmp(item->d_name + size - strlen(ending), ending))
			buffer_add_string(out, item->d_name);
	}
	return out->failed ? -ENOMEM : 0;
}

int view_open(struct view *view, const char *path)
{
	const struct entry *entry =
		S_ISREG(view_type(view, path)) ? ask(view, path, ASKED_STAMP) : NULL;

	return entry ? open_regular(entry->path) : -EBADFD;
}

const char *view_getenv(struct view *view, const char *name)
{
	const char *value = getenv(name);
	struct variable *variable;

	for (variable = view->variables; variable; variable = variable->next)
		if (!strcmp(variable->name, name))
			return variable->value;
	variable = calloc(1, sizeof(*variable) + strlen(name) + 1);
	if (!variable) {
		fail(view, -ENOMEM);
		return NULL;
	}
	memcpy(variable->name, name, strlen(name) + 1);
	variable->next = view->variables;
	view->variables = variable;
	variable->value = value ? strdup(value) : NULL;
	if (value && !variable->value)
		fail(view, -ENOMEM);
	return variable->value;
}

void view_list_variables(const struct view *view, struct buffer *out)
{
	for (const struct variable *it = view->variables; it; it = it->next)
		if (it->value)
			buffer_printf(out, "%s=%s%c", it->name, it->value, 0);
}

void view_trace_done(struct view_trace *trace)
{
	for (size_t i = 0; i < trace->link_count; i++) {
		free(trace->links[i].path);
		free(trace->links[i].spelling);
	}
	free(trace->real);
}

static bool climbs(const char *rest)
{
	size_t size = strlen(rest);

	return strstr(rest, "/../") || (size >= 3 && !strcmp(rest + size - 3, "/.."));
}

/* Notes the symlink ENTRY at PATH, and returns what is left to resolve: its target, then REST. */
static char *follow(struct view_trace *trace, const struct entry *entry, const char *path,
		    const char *rest)
{
	struct view_link *link = &trace->links[trace->link_count++];
	char *next;

	link->owner = entry->owner;
	link->path = strdup(path);
	/*
	 * A ".." after a symlink has no spelling through that symlink, so the symlink alone is
	 * noted.
	 */
	link->spelling = path_join(path, climbs(rest) ? "" : rest + strspn(rest, "/"));
	if (!link->path || !link->spelling ||
	    asprintf(&next, "%s%s", entry->content.data, rest) < 0)
		return NULL;
	path_normalise(link->spelling);
	return next;
}

static void drop_name(struct buffer *path)
{
	if (path->size)
		buffer_resize(path, strrchr(path->data, '/') - path->data);
}

int view_trace(struct view *view, const char *path, struct view_trace *trace)
{
	auto_buffer struct buffer real = { 0 };
	auto_free char *pending = NULL;

	while (*(path += strspn(path, "/"))) {
		size_t size = strcspn(path, "/");
		const char *name = path;
		struct entry *entry;
		char *next;

		path += size;
		if (size <= 2 && !strncmp(name, "..", size)) {
			if (size == 2)
				drop_name(&real);
			continue;
		}
		buffer_add(&real, "/", 1);
		buffer_add(&real, name, size);
		entry = real.failed ? NULL : find_in_tree(view, real.data);
		if (!entry)
			return fail(view, -ENOMEM);
		if (!S_ISLNK(entry->stat.type) || !entry->content.size ||
		    trace->link_count == PATTERN_LINKS_MAX)
			continue;
		next = follow(trace, entry, real.data, path);
		if (!next)
			return fail(view, -ENOMEM);
		free(pending);
		path = pending = next;
		drop_name(&real);
		if (*path == '/')
			buffer_resize(&real, 0);
	}
	if (!real.size)
		buffer_add_text(&real, "/");
	trace->real = buffer_take(&real);
	return trace->real ? 0 : fail(view, -ENOMEM);
}

char *view_resolve(struct view *view, const char *path)
{
	auto_trace struct view_trace trace = { 0 };

	return view_trace(view, path, &trace) ? NULL : take_ptr(&trace.real);
}
