// SPDX-License-Identifier: MIT
/* The rules that a repository implies, on repositories that git made. */
#include <sys/stat.h>

#include "policy/limits.h"
#include "support/fixture.h"

#define GIT "git -c user.name=test -c user.email=test@example.org -c protocol.file.allow=always "
#define COMMIT(folder) GIT "-C " folder " commit -q --allow-empty -m test"
#define INIT(folder) "git init -q -b main " folder " && " COMMIT(folder)

static void a_first_init_is_guarded(void **state)
{
	struct fixture *f = *state;

	shell(INIT("w/inner"));
	use(f, "workspace");
	assert_guarded(f, "w/.git/config");
	assert_guarded(f, "w/inner/.git/hooks/pre-commit");
	assert_contains(blame_of(f, "w/a/HEAD", FILL), "**/HEAD");
	assert_contains(blame_of(f, "w/a/.git", FILL), "where its repository is");
	assert_allowed(f, "w/.git/hooks/pre-commit.sample", W | FILL);
	assert_allowed(f, "w/.git/refs/heads/config", W | FILL);
	shell(INIT("w"));
	assert_false(policy_is_current(f->policy));
}

static void hooks_and_settings_are_protected(void **state)
{
	struct fixture *f = *state;

	shell(INIT("w"));
	use(f, "workspace");
	assert_contains(blame_of(f, "w/.git/config", FILL), "see fs.allow_git_config");
	assert_denied(f, "w/.git/hooks/pre-commit", W);
	assert_denied(f, "w/.git/commondir", W);
	assert_guarded(f, "w/.git/config.worktree");
	assert_allowed(f, "w/.git/index.lock", W);
	assert_int_not_equal(subtree_of(f, "w/.git"), subtree_of(f, "w/moved"));
	shell("echo a >w/a && git -C w add a && " COMMIT("w") " && git -C w checkout -qb other");
	assert_true(policy_is_current(f->policy));
	use_json(f, "{'extends': 'strict', 'fs': {'allow_git_config': true}}");
	assert_allowed(f, "w/.git/config", W | FILL);
	assert_denied(f, "w/.git/hooks/pre-commit", W);
	use_json(f, "{'extends': 'workspace', 'fs': {'protect_git': false}}");
	assert_allowed(f, "w/.git/hooks/pre-commit", W);
}

static void symlinked_hooks_are_protected(void **state)
{
	struct fixture *f = *state;

	shell(INIT("w") " && rm -rf w/.git/hooks");
	put_link("w/.git/hooks", "../tracked");
	put_link("w/tracked/pre-push", "../scripts/check");
	use(f, "workspace");
	assert_denied(f, "w/.git/hooks", W);
	assert_denied(f, "w/tracked/pre-commit", W);
	assert_denied(f, "w/scripts/check", W);
	assert_allowed(f, "w/scripts/other", W);
}

static void settings_are_followed(void **state)
{
	struct fixture *f = *state;

	shell(INIT("w") " && git -C w config include.path '../a #1.inc'");
	put_file("w/a #1.inc", "; hooksPath = no\r\n[includeIf \"gitdir:x]/\"] path = sub/b.inc\r\n"
			       "[include]\npath = \"a #1.inc\"\n[core]\nhooksPath=/dev/null");
	put_file("w/sub/b.inc", "[Core]\n\tHOOKSPATH = my\\\n\" hooks\" # comment\n");
	put_file("home/.gitconfig", "[core]\n\thooksPath = .githooks\n");
	use(f, "workspace");
	assert_denied(f, "w/a #1.inc", W);
	assert_denied(f, "w/sub/b.inc", W);
	assert_denied(f, "w/my hooks/pre-commit", W);
	assert_denied(f, "w/.githooks/pre-commit", W);
	assert_allowed(f, "w/no", W);
	assert_string_equal(blame_of(f, "/dev/null", W), "");
	put_file("w/sub/b.inc", "");
	assert_false(policy_is_current(f->policy));
}

static void submodules_are_protected(void **state)
{
	struct fixture *f = *state;

	shell(INIT("leaf") " && " INIT("middle") " && " INIT("w") " && " INIT("w/own"));
	shell(GIT "-C middle submodule -q add ../leaf leaf && " COMMIT("middle"));
	shell(GIT "-C w submodule -q add ../middle lib/middle && " GIT
		  "-C w submodule -q add ./own own >/dev/null && " GIT
		  "-C w submodule -q update --init --recursive");
	use(f, "workspace");
	assert_guarded(f, "w/lib/middle/.git");
	assert_guarded(f, "w/lib/middle/leaf/.git");
	assert_guarded(f, "w/.git/modules/lib/middle/config");
	assert_guarded(f, "w/.git/modules/lib/middle/modules/leaf/hooks/x");
	assert_guarded(f, "w/own/.git/hooks/x");
	assert_allowed(f, "w/.git/modules/lib/middle/index", W);
	shell(COMMIT("w/lib/middle"));
	assert_true(policy_is_current(f->policy));
	shell("rm w/.gitmodules");
	use(f, "workspace");
	assert_guarded(f, "w/lib/middle/leaf/.git");
}

static void a_linked_worktree_can_commit(void **state)
{
	struct fixture *f = *state;

	shell(INIT(
		"main") " && git -C main worktree add -q ../w && git -C main worktree add -q ../v");
	use(f, "strict");
	assert_allowed(f, "main/.git/worktrees/w/index.lock", W);
	assert_allowed(f, "main/.git/objects/ab/cd", W);
	assert_allowed(f, "main/.git/refs/heads/w.lock", W);
	assert_allowed(f, "main/.git/packed-refs.lock", W);
	assert_guarded(f, "main/.git/config");
	assert_denied(f, "main/.git/hooks/x", W);
	assert_denied(f, "main/.git/HEAD", W);
	assert_denied(f, "main/.git/worktrees/v/gitdir", W);
	assert_denied(f, "main/.git/worktrees/w/commondir", W);
	assert_guarded(f, "main/.git/worktrees/w/config.worktree");
	assert_denied(f, "w/.git", W);
	shell(COMMIT("w"));
	assert_true(policy_is_current(f->policy));
	use(f, "read-only");
	assert_denied(f, "main/.git/objects/ab/cd", W);
}

static void a_pointer_alone_grants_nothing(void **state)
{
	struct fixture *f = *state;

	shell(INIT("main") " && git -C main worktree add -q ../v");
	put_file("w/.git", "gitdir: ../main/.git/worktrees/v\n");
	use(f, "workspace");
	assert_denied(f, "main/.git/objects/x", W);
	put_file("w/.git", "gitdir: made\n");
	put_file("w/made/gitdir", "../.git\n");
	put_file("w/made/commondir", "../../main/.git\n");
	use(f, "workspace");
	assert_denied(f, "main/.git/objects/x", W);
	shell("rm w/.git");
	put_link("w/.git", "../v/.git");
	use(f, "workspace");
	assert_denied(f, "main/.git/objects/x", W);
}

static void a_subfolder_gets_nothing_outside(void **state)
{
	struct fixture *f = *state;

	shell(INIT(".") " && git config core.hooksPath w/hooks");
	use(f, "workspace");
	assert_denied(f, ".git/index", W);
	assert_denied(f, "w/hooks/pre-commit", W);
	assert_allowed(f, "w/a", W);
}

static void odd_files_neither_hang_nor_pass(void **state)
{
	struct fixture *f = *state;

	put_link("w/.git/modules/loop", ".");
	put_file("w/.git/commondir", ".\n");
	assert_return_code(mkfifo("w/.git/config", 0600), errno);
	use(f, "workspace");
	assert_guarded(f, "w/.git/config");
	put_file("w/.git/config.worktree", "");
	assert_return_code(truncate("w/.git/config.worktree", GIT_FILE_MAX + 1), errno);
	assert_fails(f, try_use(f, "workspace"), SBX_ERR_LIMIT, "config.worktree");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_first_init_is_guarded),
		fixture_test(hooks_and_settings_are_protected),
		fixture_test(symlinked_hooks_are_protected),
		fixture_test(settings_are_followed),
		fixture_test(submodules_are_protected),
		fixture_test(a_linked_worktree_can_commit),
		fixture_test(a_pointer_alone_grants_nothing),
		fixture_test(a_subfolder_gets_nothing_outside),
		fixture_test(odd_files_neither_hang_nor_pass),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
