// SPDX-License-Identifier: MIT
#include "rules/git/inert.h"

#include <string.h>

#include "base/cleanup.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:@%+~[]"

/* Keys have a space on each side. The sections that end in a dot have a subsection. */
static const char *const plain[][2] = {
	{ "core",
	  " repositoryformatversion filemode bare logallrefupdates symlinks ignorecase "
	  "precomposeunicode autocrlf eol safecrlf sparsecheckout sparsecheckoutcone quotepath "
	  "abbrev compression longpaths untrackedcache preloadindex whitespace trustctime "
	  "commentchar " },
	{ "extensions", " objectformat worktreeconfig relativeworktrees preciousobjects " },
	{ "user", " name email useconfigonly " },
	{ "author", " name email " },
	{ "committer", " name email " },
	{ "remote.", " fetch push mirror tagopt prune prunetags promisor partialclonefilter "
		     "skipdefaultupdate skipfetchall followremotehead gh-resolved " },
	{ "branch", " autosetupmerge autosetuprebase sort " },
	/* The last three are those of editors and of gh, and move when a branch is renamed. */
	{ "branch.", " merge rebase description vscode-merge-base github-pr-owner-number "
		     "gh-merge-base " },
	{ "submodule", " active recurse fetchjobs " },
	{ "submodule.", " active branch ignore shallow fetchrecursesubmodules " },
	{ "index", " sparse version " },
	{ "init", " defaultbranch " },
	{ "pull", " rebase ff autostash " },
	{ "push", " default autosetupremote followtags " },
	{ "fetch", " prune prunetags writecommitgraph " },
	{ "merge", " ff conflictstyle " },
	{ "rebase", " autostash autosquash updaterefs " },
	{ "rerere", " enabled autoupdate " },
	{ "diff", " renames algorithm colormoved " },
	{ "status", " showuntrackedfiles " },
	{ "color", " ui " },
	{ "advice", " detachedhead " },
	{ "commit", " gpgsign " },
	{ "tag", " gpgsign " },
	{ "gc", " auto " },
	{ "maintenance", " auto " },
	{ "lfs", " repositoryformatversion " },
	{ "lfs.", " access locksverify " },
};

/* These name a remote, or give its URL. */
static const char *const remotes[][2] = {
	{ "remote.", " url pushurl " },	      { "remote", " pushdefault " },
	{ "branch.", " remote pushremote " }, { "submodule.", " url " },
	{ "extensions", " partialclone " },
};

/* A section, a key, and the only values that it may have, each between bars. */
static const char *const choices[][3] = {
	{ "submodule.", " update ", "|checkout|rebase|merge|none|" },
	{ "extensions", " refstorage ", "|files|reftable|" },
	{ "core", " fsmonitor ", "|false|" },
	/* What `git lfs install` writes. */
	{ "filter.lfs", " clean ", "|git-lfs clean -- %f|" },
	{ "filter.lfs", " smudge ", "|git-lfs smudge -- %f|git-lfs smudge --skip -- %f|" },
	{ "filter.lfs", " process ", "|git-lfs filter-process|git-lfs filter-process --skip|" },
	{ "filter.lfs", " required ", "|true|false|" },
};

/* LIST starts and ends with the character that parts its words. */
static bool lists(const char *list, const char *word)
{
	size_t size = strlen(word);

	for (const char *at = list; size && !strchr(word, *list) && (at = strstr(at + 1, word));)
		if (at[-1] == *list && at[size] == *list)
			return true;
	return false;
}

static bool is_one_of(const struct git_config *entry, const char *section, const char *keys)
{
	size_t size = strlen(section);

	return !strncmp(entry->section, section, size + (section[size - 1] != '.')) &&
	       lists(keys, entry->key);
}

static bool has_control(const char *text)
{
	while ((unsigned char)*text >= ' ')
		text++;
	return *text;
}

/* The host reaches ssh's command line, and through its settings a shell. */
static bool is_ordinary_host(const char *host, size_t size)
{
	return size && strspn(host, HOST_CHARACTERS) >= size && *host != '-' &&
	       !strstr(host, "@-") && !strstr(host, "[-");
}

/*
 * Any other scheme, and "NAME::", has git run the program git-remote-NAME. A local repository has
 * its hooks run, but a sandbox can write those nowhere that outlasts it.
 */
static bool is_ordinary_remote(const char *url)
{
	static const char *const schemes[] = { "https://", "http://", "ssh://", "git://" };
	size_t head = strcspn(url, ":/");

	if (has_control(url) || *url == '-')
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(schemes); i++) {
		const char *host = url + strnlen(url, strlen(schemes[i]));
		size_t size = strcspn(host, "/");

		/* Git decodes the host's escapes, which only a password has a use for. */
		if (!strncmp(url, schemes[i], strlen(schemes[i])))
			return is_ordinary_host(host, size) && !strstr(url, "%0") &&
			       (*url == 'h' || !memchr(host, '%', size));
	}
	if (url[head] != ':' || !strncmp(url, "file:///", strlen("file:///")))
		return true;
	return is_ordinary_host(url, head) && !strchr(":-", url[head + 1]) &&
	       strncmp(url + head, "://", 3) != 0;
}

bool git_is_inert(const struct git_config *entry)
{
	const char *name = git_config_subsection(entry);

	/* Git uses a remote's name as its URL if it has none. */
	if (name && git_config_is(entry, "remote", NULL) && !is_ordinary_remote(name))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(plain); i++)
		if (is_one_of(entry, plain[i][0], plain[i][1]))
			return true;
	for (size_t i = 0; i < ARRAY_SIZE(remotes); i++)
		if (is_one_of(entry, remotes[i][0], remotes[i][1]))
			return is_ordinary_remote(entry->value);
	for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
		if (is_one_of(entry, choices[i][0], choices[i][1]))
			return lists(choices[i][2], entry->value);
	return false;
}
