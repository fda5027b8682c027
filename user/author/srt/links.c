// SPDX-License-Identifier: MIT
/* srt expands a denyRead glob through symlinks, and a policy's glob matches real paths only. */
#include <fcntl.h>
#include <string.h>

#include "author/srt/srt.h"
#include "base/file.h"
#include "base/path.h"

#define ENTRIES_MAX 2000000
#define DEPTH_MAX 128

struct search {
	struct setting *setting;
	const struct place *denied;
	bool matches_inside; /* the glob ends in "**" */
	size_t entries;
};

/* A path as the glob is matched against it, and where that really lies. */
struct entry {
	const char *spelled;
	const char *real;
	unsigned int depth_left;
};

static void deny_target(const struct search *search, const char *real)
{
	struct import *import = search->setting->import;
	auto_buffer struct buffer text = { 0 };

	if (!strcmp(real, "/dev/null") || pattern_match(&search->denied->pattern, real).covers)
		return;
	pattern_escape(&text, real, false);
	import_append(import, "fs", "deny_read",
		      text.failed ? NULL : json_object_new_string(text.data));
	import_note(
		import, FATE_CHANGED, search->setting->key,
		"\"%.300s\": it reaches %.600s through a symlink, so that gets a rule of its own",
		search->denied->source, real);
}

/* A link back up the tree is a loop, and one within it leads to no new match for a single name. */
static bool leads_on(const struct search *search, const char *folder, const char *target)
{
	const struct pattern *pattern = &search->denied->pattern;
	bool one_name = glob_is_any_depth(pattern->glob) && !strchr(pattern->glob + 3, '/');

	return !path_is_within(folder, target) && !path_is_within(pattern->prefix, target) &&
	       !(one_name && path_is_within(target, pattern->prefix));
}

static void search_folder(struct search *search, const struct entry *folder);

static void visit(struct search *search, const struct entry *folder, const struct dirent *item)
{
	auto_free char *spelled = path_join(folder->spelled, item->d_name);
	auto_free char *place = path_join(folder->real, item->d_name);
	bool may_be_link = item->d_type == DT_LNK || item->d_type == DT_UNKNOWN;
	auto_free char *target = place && may_be_link ? realpath(place, NULL) : NULL;
	const char *real = may_be_link ? target : place;
	bool is_link, matches;

	search->setting->import->notes.failed |= !spelled || !place;
	if (!spelled || !real)
		return;
	is_link = strcmp(real, place) != 0;
	matches = pattern_match(&search->denied->pattern, spelled).covers;
	if (matches &&
	    (is_link || !pattern_match(&search->denied->pattern, folder->spelled).covers))
		deny_target(search, real);
	if ((matches && !search->matches_inside) || folder->depth_left == 1 ||
	    (is_link && !leads_on(search, folder->real, real)))
		return;
	if (may_be_link || item->d_type == DT_DIR)
		search_folder(search, &(struct entry){ spelled, real, folder->depth_left - 1 });
}

static void search_folder(struct search *search, const struct entry *folder)
{
	auto_closedir DIR *dir = file_list(AT_FDCWD, folder->real);
	const struct dirent *item;

	while (dir && (item = file_list_next(dir)) && ++search->entries <= ENTRIES_MAX)
		visit(search, folder, item);
}

static unsigned int count_names(const char *glob)
{
	unsigned int count = 1;

	for (; *glob; glob++)
		count += *glob == '/';
	return count;
}

void srt_deny_link_targets(struct setting *setting, const struct place *denied)
{
	const char *source = denied->source, *prefix = denied->pattern.prefix;
	bool deep = strstr(source, "**");
	struct search search = { setting, denied,
				 deep && !strcmp(source + strlen(source) - 2, "**") };

	search_folder(&search,
		      &(struct entry){ prefix, prefix,
				       deep ? DEPTH_MAX : count_names(denied->pattern.glob) });
	if (search.entries > ENTRIES_MAX)
		setting_note(setting, FATE_REFUSED, source,
			     "there are too many files to find the symlinks that it matches");
}
