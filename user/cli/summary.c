// SPDX-License-Identifier: MIT
/* The denials of a command that has ended, and the words to paste that would allow them. */
#include <inttypes.h>
#include <string.h>

#include "base/path.h"
#include "cli/cli.h"

#define SUMMARY_LINES 8
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-:@+,"

struct hints {
	struct buffer flags;
	struct buffer unfinished; /* files that git could not check out */
	bool other_grant, deny_rule;
};

static void hints_done(struct hints *hints)
{
	buffer_done(&hints->flags);
	buffer_done(&hints->unfinished);
}

/*
 * Adds FLAG and WORD once, quoted for a shell. Refuses an escaped name, which is not the real one.
 */
static bool add_word(struct buffer *out, const char *flag, const char *word)
{
	auto_buffer struct buffer text = { 0 };
	const char *quote = word[strspn(word, PLAIN_CHARACTERS)] ? "'" : "";

	if (strpbrk(word, "\\'"))
		return false;
	buffer_printf(&text, "%s %s%s%s ", flag, quote, word, quote);
	if (text.data && !strstr(out->data ?: "", text.data))
		buffer_add_text(out, text.data);
	return true;
}

static const char *flag_for(const char *list)
{
	static const char *const flags[][2] = {
		{ "fs.read", "--allow-read" },
		{ "fs.write", "--allow-write" },
		{ "net.allow", "--allow-host" },
	};

	for (size_t i = 0; list && i < ARRAY_SIZE(flags); i++)
		if (!strcmp(list, flags[i][0]))
			return flags[i][1];
	return NULL;
}

static void note(struct hints *hints, const struct sbx_denial *denial, const char *workspace)
{
	const char *flag = flag_for(denial->missing);

	if (denial->cause == SBX_CAUSE_NO_GRANT)
		hints->other_grant |= !flag || !add_word(&hints->flags, flag, denial->target);
	else if (denial->cause == SBX_CAUSE_DENY)
		hints->deny_rule |= !strstr(denial->rule, " (within ");
	if (!strcmp(denial->comm, "git") && !strcmp(denial->op, "write") && !flag &&
	    path_is_within(denial->target, workspace) && !strstr(denial->target, ".git/") &&
	    strcmp(basename(denial->target), ".git") != 0 &&
	    strcmp(basename(denial->target), "HEAD") != 0)
		add_word(&hints->unfinished, "", denial->target);
}

static void tell(const struct hints *hints)
{
	if (hints->flags.size)
		cli_say("hint: to allow that, start the sandbox with %.*s",
			(int)hints->flags.size - 1, hints->flags.data);
	if (hints->other_grant)
		cli_say("hint: \"no grant\" names the policy's list that would have to cover the target");
	if (hints->unfinished.size)
		cli_say("hint: git left that as it was. Read `git diff -R`, then finish outside with: "
			"git restore --%.*s",
			(int)hints->unfinished.size - 1, hints->unfinished.data);
	else if (hints->deny_rule)
		cli_say("hint: remove a deny rule from the policy, or lift an inherited one with \"drop\"");
}

void cli_summarise_denials(const struct cli *cli, const struct sbx_result *result)
{
	auto_cleanup(hints_done) struct hints hints = { 0 };
	uint64_t more = result->denials_lost;
	size_t shown = 0;

	for (const struct sbx_denial *const *at = result->denials; *at; at++) {
		const struct sbx_denial *denial = *at;

		if (denial->allowed)
			continue;
		if (shown++ >= SUMMARY_LINES) {
			more += denial->count;
			continue;
		}
		cli_say("denied %s of %s to %s (%s)",
			strcmp(denial->op, "other") ? denial->op : "use", denial->target,
			denial->comm, denial->rule);
		note(&hints, denial, sbx_sandbox_workspace(cli->sandbox));
	}
	if (shown && more)
		cli_say("and %" PRIu64 " more: see --report or `sbxctl audit tail`", more);
	tell(&hints);
	if (shown && !access(SBX_REQUIRED_POLICY, F_OK))
		cli_say("hint: only the administrator can allow what " SBX_REQUIRED_POLICY
			" does not");
}
