// SPDX-License-Identifier: MIT
/* Whether a view's questions would get the same answers now. */
#include <string.h>

#include "base/text.h"
#include "policy/view_entry.h"

/*
 * Whether ENTRY needs no lookup if its folder has the same names as before. What can still differ
 * is the entry's content, and whether something was mounted on it.
 */
static bool folder_vouches_for(const struct entry *entry)
{
	if (!entry->stat.type)
		return entry->error == -ENOENT;
	return !(entry->asked & ~ASKED_TYPE) && !(S_ISDIR(entry->stat.type) && entry->children);
}

/* A change that nobody asked about is harmless, but leaves a name that must be looked at anew. */
static bool types_are_as_seen(const struct entry *folder)
{
	struct stat st;

	for (const struct entry *child = folder->children; child; child = child->sibling)
		if ((lstat(child->path, &st) < 0 ? 0 : st.st_mode & S_IFMT) != child->stat.type)
			return false;
	return true;
}

static bool entry_is_current(struct entry *entry)
{
	struct stat st;
	mode_t type = lstat(entry->path, &st) < 0 ? 0 : st.st_mode & S_IFMT;
	bool same = type && st.st_dev == entry->stat.device && st.st_ino == entry->stat.inode;
	bool stamped = same && st.st_ctim.tv_sec == entry->changed.tv_sec &&
		       st.st_ctim.tv_nsec == entry->changed.tv_nsec;
	bool untouched = stamped && entry->settled;
	/*
	 * A folder that had just changed when it was seen needs one more full check before its
	 * change time can be trusted.
	 */
	bool settles = stamped && !untouched && entry_is_settled(&st);

	if (type != entry->stat.type &&
	    (entry->asked || S_ISLNK(type) || S_ISLNK(entry->stat.type)))
		return false;
	if (type &&
	    ((entry->asked & ASKED_IDENTITY && !same) || (entry->asked & ASKED_STAMP && !stamped)))
		return false;
	if (!untouched && (entry->asked & ASKED_CONTENT || entry->content.size) &&
	    !entry_content_is_current(entry))
		return false;
	if (S_ISLNK(type) || (!S_ISDIR(type) && !S_ISDIR(entry->stat.type)))
		return true;
	for (struct entry *child = entry->children; child; child = child->sibling)
		if (!(untouched && folder_vouches_for(child)) && !entry_is_current(child))
			return false;
	if (settles && types_are_as_seen(entry))
		entry->settled = true;
	return true;
}

/* A folder may fold the case of any letter. */
static bool name_matters(const void *context, const char *name)
{
	const struct view *view = context;

	for (const struct entry *entry = view->entries; entry; entry = entry->hh.next) {
		const char *own = strrchr(entry->path, '/') + 1;

		if (!strcasecmp(own, name) || !text_is_ascii(own, strlen(own)))
			return true;
	}
	return !text_is_ascii(name, strlen(name));
}

/* Checks the current type, not the remembered one: the folder may have come or gone since. */
static bool has_names(const struct entry *entry)
{
	struct stat st;

	return entry->children && !lstat(entry->path, &st) && S_ISDIR(st.st_mode);
}

/* A write through a mapping makes no event, so contents are always rechecked. */
static void listen_to(struct view_listener *listener, struct entry *entry)
{
	bool is_folder = has_names(entry);

	if (entry->asked & (ASKED_CONTENT | ASKED_STAMP) ||
	    (is_folder && !watch_add(listener->watch, entry->path)))
		buffer_add(&listener->unheard, &entry, sizeof(struct entry *));
	else if (is_folder)
		for (struct entry *child = entry->children; child; child = child->sibling)
			listen_to(listener, child);
}

static bool start_listening(struct view *view)
{
	struct view_listener *listener = &view->listener;

	listener->checks = 0;
	listener->watch = listener->watch ?: watch_new();
	if (!listener->watch || !watch_restart(listener->watch))
		return false;
	buffer_resize(&listener->unheard, 0);
	listen_to(listener, view->entries);
	return !listener->unheard.failed;
}

static bool unheard_are_current(const struct view_listener *listener)
{
	struct entry *const *entries = (struct entry *const *)listener->unheard.data;

	for (size_t i = 0; i < listener->unheard.size / sizeof(struct entry *); i++)
		if (!entry_is_current(entries[i]))
			return false;
	return true;
}

static bool entries_are_current(struct view *view)
{
	struct view_listener *listener = &view->listener;
	bool listens = false, current;

	if (atomic_flag_test_and_set(&listener->busy))
		return entry_is_current(view->entries);
	if (listener->armed && watch_is_quiet(listener->watch, name_matters, view)) {
		current = unheard_are_current(listener);
	} else {
		if (++listener->checks >= VIEW_CHECKS_UNWATCHED)
			listens = start_listening(view);
		current = entry_is_current(view->entries);
		listener->armed = listens && current;
	}
	atomic_flag_clear(&listener->busy);
	return current;
}

bool view_is_current(struct view *view)
{
	for (const struct variable *seen = view->variables; seen; seen = seen->next) {
		const char *value = getenv(seen->name);

		if (value && seen->value ? strcmp(value, seen->value) != 0 : value != seen->value)
			return false;
	}
	return !view->error && (!view->entries || entries_are_current(view));
}
