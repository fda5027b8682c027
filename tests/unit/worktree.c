// SPDX-License-Identifier: MIT
/* The worktree provider with real git. A shell in the tree stands for what a sandbox can write. */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/jsonc.h"
#include "support/fixture.h"
#include "workspace/provider.h"
#include "workspace/worktree/gitrun.h"

#define PARALLEL 30
#define INIT "git init -q -b main --template= "
#define COMMIT "git add . && git commit -qm "
#define REPOSITORY "cd w && " INIT "&& mkdir sub && echo 1 | tee a b >sub/c && " COMMIT "first"
#define NO_TRACE "! git -C w for-each-ref | grep sbx && ! find w/.git -name '*sbx-*' | grep ."

/* The folder of the workspace ID is ID, in the fixture's. */
struct job {
	char id[16], origin[PATH_MAX], folder[PATH_MAX], path[PATH_MAX], branch[64], left[512];
	struct sbx_error err;
	int ret;
};

enum step {
	PROVISION,
	RELEASE,
	DISCARD,
};

static int call(struct job *job, enum step step)
{
	auto_close int fd = open(job->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	auto_json struct json_object *report = json_object_new_object();
	struct workspace workspace = { job->id, job->origin, job->folder, fd };
	struct provision made = { 0 };

	job->err.message[0] = '\0';
	job->ret = step == PROVISION ? worktree_provider.provision(&workspace, &made, &job->err)
		   : step == RELEASE ? worktree_provider.release(&workspace, report, &job->err)
				     : worktree_provider.discard(&workspace, &job->err);
	snprintf(job->path, sizeof(job->path), "%s", made.path ?: "");
	snprintf(job->branch, sizeof(job->branch), "%s",
		 json_object_get_string(jsonc_get(report, "branch")) ?: "");
	job->left[0] = '\0';
	for (size_t i = 0; i < jsonc_count(jsonc_get(report, "left")); i++)
		snprintf(strchr(job->left, '\0'), 64, "%s ",
			 json_object_get_string(
				 jsonc_get(jsonc_item(jsonc_get(report, "left"), i), "name")));
	free(made.path);
	return job->ret;
}

static struct job *prepare(struct job *job, const char *id, const char *origin)
{
	snprintf(job->id, sizeof(job->id), "%s", id);
	assert_return_code(mkdir(id, 0700), errno);
	assert_non_null(realpath(id, job->folder));
	assert_non_null(realpath(origin, job->origin));
	return job;
}

static void succeed(struct job *job, enum step step)
{
	call(job, step);
	assert_string_equal(job->err.message, "");
	assert_int_equal(job->ret, 0);
}

static void assert_leaves(struct job *job, const char *names)
{
	call(job, RELEASE);
	assert_string_equal(job->err.message, "");
	assert_string_equal(job->left, names);
	assert_int_equal(job->ret, 1);
}

static void shell_in(const char *folder, const char *script)
{
	auto_buffer struct buffer command = { 0 };

	buffer_printf(&command, "cd '%s' && %s", folder, script);
	shell(command.data);
}

static void start(struct job *job, const char *id, const char *origin, const char *script)
{
	succeed(prepare(job, id, origin), PROVISION);
	shell_in(job->path, script);
}

/* Returns whether the release named a branch. */
static bool work(const char *id, const char *origin, const char *script)
{
	struct job job;

	start(&job, id, origin, script);
	succeed(&job, RELEASE);
	return job.branch[0];
}

static void assert_output(const char *command, const char *words)
{
	auto_buffer struct buffer script = { 0 };

	buffer_printf(&script, "x=$(echo $(%s)); [ \"$x\" = '%s' ] || { echo \"$x\" >&2; false; }",
		      command, words);
	shell_in("w", script.data);
}

static void assert_refused(const char *id, const char *origin, const char *part)
{
	struct job job;

	assert_true(call(prepare(&job, id, origin), PROVISION) < 0);
	assert_contains(job.err.message, part);
	succeed(&job, DISCARD);
}

static void work_is_committed_and_the_origin_untouched(void **state)
{
	struct job job;

	shell(REPOSITORY " && echo dirty >a && mkdir .git/info && echo junk >.git/info/exclude");
	start(&job, "x", "w",
	      "[ \"$(git status -sb)\" = '## sbx/x' ] && echo 2 >a && rm b && chmod +x sub/c && "
	      "ln -s /etc/passwd link && touch junk && git update-index --assume-unchanged a");
	assert_leaves(&job, "junk ");
	assert_string_equal(job.branch, "sbx/x");
	assert_output("git diff --name-status main sbx/x", "M a D b A link M sub/c");
	assert_output("git log --format=%an sbx/x; git status -sb; cat a",
		      "sbx Test ## main M a dirty");
	assert_output("git fsck --no-dangling 2>&1", "");
	succeed(&job, DISCARD);
	assert_output("git branch --list sbx/x", "sbx/x");
}

static void no_work_leaves_nothing(void **state)
{
	struct job job;

	shell(REPOSITORY);
	assert_false(work("idle", "w", "touch a && mkdir empty"));
	assert_false(work("undone", "w", "rm a && " COMMIT "x && git reset -q --hard HEAD^"));
	assert_false(work("packed", "w", "git pack-refs --all"));
	assert_false(work("gone", "w", "rm -r ../tree"));
	start(&job, "dropped", "w", "rm a");
	succeed(&job, DISCARD);
	shell(NO_TRACE " && ! find w/.git/logs -path '*sbx/*' | grep .");
}

static void the_sandboxs_commits_are_work(void **state)
{
#define OWN "rm a && " COMMIT "own"
	static const char *const cases[][3] = {
		{ "plain", OWN, "own first" },
		{ "more", OWN " && rm b", "Work of sandbox more own first" },
		{ "switched", "git switch -qc other && " OWN, "own first" },
		{ "detached", "git switch -q --detach && " OWN, "own first" },
		{ "back", OWN " && git switch -q --detach main", "own first" },
		{ "forked", OWN " && git switch -q --detach main && rm b && " COMMIT "new",
		  "new first" },
		{ "fifo",
		  OWN " && cd $(git rev-parse --git-dir) && rm HEAD index && mkfifo HEAD index",
		  "own first" },
		{ "alias", "git symbolic-ref refs/heads/sbx/alias refs/heads/main && rm a",
		  "Work of sandbox alias first" },
	};

	shell(REPOSITORY);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char log[64];

		assert_true(work(cases[i][0], "w", cases[i][1]));
		snprintf(log, sizeof(log), "git log --format=%%s sbx/%s", cases[i][0]);
		assert_output(log, cases[i][2]);
	}
	assert_output("git log --format=%s sbx/forked-earlier; git log --format=%s main",
		      "own first first");
}

static void every_shape_of_repository(void **state)
{
	shell(REPOSITORY
	      " && mkdir new && git worktree add -q ../linked && cd ../linked && rm b && " COMMIT
	      "linked && cd .. && git clone -q --depth 1 file://$PWD/linked shallow && " INIT
	      "--object-format=sha256 long && cd long && touch a && " COMMIT "first && "
	      "cd .. && " INIT "super && cd super && "
	      "git -c protocol.file.allow=always submodule -q add ../w module");
	assert_true(work("sub", "w/sub", "rm c"));
	assert_true(work("new", "w/new", "touch d"));
	assert_true(work("link", "linked", "rm a"));
	assert_output("git diff --name-only main sbx/sub; git diff --name-only main sbx/new; "
		      "git log --format=%s sbx/link",
		      "sub/c new/d Work of sandbox link linked first");
	assert_true(
		work("depth", "shallow", "rm a && " COMMIT "own && git switch -qd && rm sub/c"));
	assert_true(work("hash", "long", "rm a"));
	assert_true(work("module", "super/module", "rm a"));
}

static void a_failed_provision_leaves_nothing(void **state)
{
	assert_refused("none", "w", "is not in a git repository");
	shell(INIT "w");
	assert_refused("unborn", "w", "has no commit");
	shell("cd w && ln -s ../home link && " COMMIT "first && rm link && mkdir link");
	assert_refused("link", "w/link", "is not a folder at HEAD");
	shell(NO_TRACE " && git -C w branch sbx/taken");
	assert_refused("taken", "w", "sbx/taken exists already");
	assert_output("git branch --list sbx/taken; ls ~", "sbx/taken");
}

/* Whether git says why it finds no commit depends on its version. */
static void assert_objects_are_unread(const char *id, const char *origin)
{
	struct job job;

	assert_true(call(prepare(&job, id, origin), PROVISION) < 0);
	if (!strstr(job.err.message, "has no commit at HEAD"))
		assert_contains(job.err.message, "Permission denied");
	succeed(&job, DISCARD);
}

static void another_repository_cannot_be_lured_in(void **state)
{
	shell(REPOSITORY
	      " && cd .. && mkdir file && echo 'gitdir: ../w/.git' >file/.git && "
	      "mkdir link && ln -s ../w/.git link/.git && git clone -qs w borrower && "
	      "git clone -q w packs && rm -r packs/.git/objects/?? && "
	      "ln -s $PWD/w/.git/objects/?? packs/.git/objects && "
	      "for r in file link borrower packs; do git -C $r show -s >/dev/null || exit; done");
	assert_refused("1", "file", "points back at it");
	assert_refused("2", "link", "points back at it");
	assert_objects_are_unread("3", "borrower");
	assert_objects_are_unread("4", "packs");
}

/* Each way leaves a file of its name in home/. */
#define ARM                                                                                      \
	"for way in fsmonitor clean smudge process gpg included global nested post-checkout "    \
	"pre-commit post-index-change reference-transaction; do "                                \
	"printf '#!/bin/sh\\ntouch ~/%s\\nexit 1\\n' $way >bin/$way; done && chmod +x bin/* && " \
	"sed -i 's/exit 1//' bin/p*-* bin/r*-* && B=$PWD/bin && cd w && "                        \
	"printf '[core]\\nfsmonitor=%s/fsmonitor\\nhooksPath=%s\\n[filter \"a\"]\\n"             \
	"clean=%s/clean\\nsmudge=%s/smudge\\n[filter \"b\"]\\nprocess=%s/process\\n[gpg]\\n"     \
	"program=%s/gpg\\n[commit]\\ngpgSign=true\\n[include]\\npath=more\\n' "                  \
	"$B $B $B $B $B $B >>.git/config && "                                                    \
	"printf '[filter \"c\"]\\nclean=%s/included\\n' $B >.git/more && "                       \
	"printf '[filter \"d\"]\\nclean=%s/global\\n' $B >~/.gitconfig"
#define WAYS                                                                                     \
	"clean fsmonitor global gpg included nested post-checkout post-index-change pre-commit " \
	"process reference-transaction smudge"

static void nothing_that_a_sandbox_wrote_is_run(void **state)
{
	struct job job;

	shell("mkdir bin && " REPOSITORY " && for f in a b c d; do echo $f filter=$f; done "
	      ">.gitattributes && " COMMIT "attributes");
	shell(ARM);
	start(&job, "x", "w",
	      "echo 2 | tee a b c >d && " INIT "nested && cd nested && touch e && "
	      "git config core.fsmonitor $HOME/../bin/nested && cd .. && "
	      "cp nested/.git/config .git");
	assert_leaves(&job, "a b c d nested/.git ");
	assert_output("ls ~", "");
	assert_output("git diff-tree -r --name-only main sbx/x 2>/dev/null", "nested/e");
	shell("exec 2>/dev/null; git -C x/tree/nested status >/dev/null; cd w; rm a b; "
	      "git checkout -q a; touch c d; git add c d; git branch new; git rm -q b; git commit -qm x; "
	      "echo 2 | tee a >b; git add a; git add b; true");
	assert_output("LC_ALL=C ls ~", WAYS);
}

/* Frees the names objects/XX, which a commit's hash may have taken. */
#define PACK "git repack -adq"

static void writes_stay_in_the_repository(void **state)
{
	struct job job;

	shell("export GIT_DEFAULT_REF_FORMAT=files; " REPOSITORY " && " PACK
	      " && git config core.worktree ~ && touch ~/log");
	start(&job, "x", "w",
	      "echo 2 >a && cd ../../w/.git && mkdir -p logs/refs/heads/sbx && "
	      "ln -s ~/log logs/refs/heads/sbx/x && ln -s ~ objects/0c");
	assert_true(call(&job, RELEASE) < 0);
	assert_contains(job.err.message, "is kept in");
	assert_contains(job.err.message, job.folder);
	assert_contains(job.err.message, "insufficient permission");
	shell("rm w/.git/objects/0c");
	succeed(&job, RELEASE);
	assert_output("git show sbx/x:a; ls ~; cat ~/log", "2 log");
	shell("cd w && " PACK " && ln -s ~ .git/objects/00 && "
	      "echo 3 | git hash-object -w --stdin >/dev/null && "
	      "git branch -f sbx/x main && [ -s ~/log ] && [ -f ~/750edc* ]");
}

/* Git reads a file whose size and times look unchanged only if the index is no newer than it. */
static void an_edit_in_the_second_of_the_checkout_is_work(void **state)
{
	shell(REPOSITORY);
	assert_true(work("x", "w",
			 "index=$(realpath -e ../git/index) && touch -d @9999 a && "
			 "GIT_INDEX_FILE=$index git update-index --refresh && echo 2 >a && "
			 "touch -d @9999 a $index"));
	assert_output("git show sbx/x:a", "2");
}

static void odd_files_neither_block_nor_get_lost(void **state)
{
	struct job job;

	shell(REPOSITORY);
	assert_true(work("odd", "w",
			 "rm a && mkfifo a .gitignore .gitattributes .gitmodules && mkdir d && "
			 "touch d/e && chmod 0 d/e d && rm -r sub && ln -s ~ sub && "
			 "mkfifo .git/refs/heads/fifo && chmod 0 .git/refs ."));
	assert_output("git ls-tree -r --name-only sbx/odd", "b d/e sub");
	start(&job, "deep", "w", INIT "a0 && mkdir -p $(printf 'd/%.0s' $(seq 300))");
	assert_true(call(&job, RELEASE) < 0);
	assert_contains(job.err.message, "File name too long");
	shell("[ -d deep/tree/a0/.git ]");
}

static void a_filled_submodule_keeps_the_folder(void **state)
{
	struct job job;

	shell(REPOSITORY " && git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),m && "
			 "git commit -qm module");
	assert_false(work("empty", "w", "[ -d m ]"));
	start(&job, "x", "w",
	      "git switch -qd && rm a && cd m && " INIT "&& touch e && " COMMIT "inner && "
	      "git config core.fsmonitor 'touch ~/ran; false'");
	for (int round = 0; round < 2; round++) {
		assert_int_equal(call(&job, RELEASE), 1);
		assert_output("git diff --name-only main sbx/x; git branch --list 'sbx/*'; ls ~",
			      "a sbx/x");
	}
	assert_output("git -C ../x/tree status -s; ls ~", "D a M m ran");
}

static void the_real_refs_are_out_of_reach(void **state)
{
	struct job job;

	shell(REPOSITORY " && echo 2 >a && " COMMIT
			 "second && echo 3 >a && git stash -q && git for-each-ref >../refs");
	start(&job, "x", "w",
	      "git update-ref refs/heads/main HEAD~1 && git update-ref -d refs/stash && git tag light && "
	      "git switch -qc side && rm a && " COMMIT
	      "side && git switch -q sbx/x && rm b && git stash -q");
	assert_leaves(&job, "refs/heads/side refs/stash ");
	succeed(&job, DISCARD);
	shell("git -C w for-each-ref | cmp - refs");
}

static void the_users_rules_decide_what_is_committed(void **state)
{
	struct job job;

	shell(REPOSITORY
	      " && printf 'a\\r\\n' >dos && " COMMIT "dos && "
	      "printf '* text\\n*.key filter=crypt' >.gitattributes && git add .gitattributes && "
	      "git commit -qm attributes && echo .env >~/.config/git/ignore");
	assert_false(work("idle", "w", ":"));
	start(&job, "x", "w", "echo plain | tee .env a.key >new");
	assert_leaves(&job, ".env a.key ");
	assert_output("git diff --name-only main sbx/x; cat ../x/tree/.env", "new plain");
	shell("echo '*.log' >ignore && git -C w config core.excludesFile $PWD/ignore");
	start(&job, "y", "w", "mkdir logs && touch logs/a.log");
	assert_leaves(&job, "logs/ ");
	assert_string_equal(job.branch, "");
}

static void *run_job(void *context)
{
	struct job *job = context;
	auto_buffer struct buffer file = { 0 };

	if (call(job, PROVISION))
		return NULL;
	buffer_printf(&file, "%s/%s", job->path, job->id);
	if (job->id[0] == 'w' && symlink("a", file.data) < 0)
		return NULL;
	call(job, RELEASE);
	return NULL;
}

static void many_at_once_in_a_program_that_ignores_sigchld(void **state)
{
	static struct job jobs[PARALLEL];
	pthread_t threads[PARALLEL];

	shell(REPOSITORY);
	for (int i = 0; i < PARALLEL; i++) {
		char id[16];

		snprintf(id, sizeof(id), "%c%d", i % 3 ? 'i' : 'w', i);
		prepare(&jobs[i], id, "w");
	}
	signal(SIGCHLD, SIG_IGN);
	for (int i = 0; i < PARALLEL; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, run_job, &jobs[i]), 0);
	for (int i = 0; i < PARALLEL; i++)
		pthread_join(threads[i], NULL);
	signal(SIGCHLD, SIG_DFL);
	for (int i = 0; i < PARALLEL; i++) {
		assert_string_equal(jobs[i].err.message, "");
		assert_int_equal(!jobs[i].branch[0], !!(i % 3));
	}
	assert_output("git log --branches=sbx --format= --name-only ^main | sort -V; "
		      "git branch | wc -l",
		      "w0 w3 w6 w9 w12 w15 w18 w21 w24 w27 11");
}

static void git_is_held_to_its_scope_and_its_time(void **state)
{
	struct fixture *f = *state;
	struct job job;
	auto_close int fd = -1;
	struct git_scope scope = { .timeout_ms = GIT_TIMEOUT_MS };
	auto_buffer struct buffer folder = { 0 };

	shell(REPOSITORY " && cd .git && touch open closed && chmod 0 closed && mkfifo fifo");
	start(&job, "x", "w", ":");
	buffer_printf(&folder, "%s/git", job.folder);
	scope.folder = folder.data;
	scope.common_fd = fd = open("w/.git", O_PATH | O_CLOEXEC);
#define HASH(path) git_run(&scope, GIT_ARGS("hash-object", "../../w/" path), NULL, &f->err)
	assert_int_equal(HASH(".git/open"), 0);
	/* Root's capabilities would open this one. */
	assert_fails(f, HASH(".git/closed"), SBX_ERR_IO, "Permission denied");
	assert_fails(f, HASH("a"), SBX_ERR_IO, "Permission denied");
	assert_fails(f, git_run(&scope, GIT_ARGS("-c", "alias.x=!:;:", "x"), NULL, &f->err),
		     SBX_ERR_IO, "Permission denied");
	scope.timeout_ms = 50;
	assert_fails(f, HASH(".git/fifo"), SBX_ERR_TIMEOUT, "did not finish within 0.05 s");
}

static void denies_hold_in_the_copy_and_in_the_origin(void **state)
{
	struct fixture *f = *state;
	auto_free char *origin = NULL;
	struct policy_request request = { "./p.json", "copy/sub", f->presets };

	shell("mkdir -p home/app/sub copy/sub");
	request.origin = origin = realpath("home/app/sub", NULL);
	put_json("p.json", "{'fs': {'read': ['/'], 'write': ['$WORKSPACE'], 'deny_write': "
			   "['~/app/sub'], 'deny_read': ['secret', '~/app/top', '~/app/sub/*.pem', "
			   "{'path': '**/.env*', 'except': ['**/.env.example']}]}}");
	assert_int_equal(policy_resolve(&request, &f->policy, &f->err), 0);
	assert_int_equal(policy_compile(f->policy, &f->table, &f->err), 0);
	for (int i = 0; i < 2; i++) {
		static const char *const names[] = { "sub/secret", "top",      "sub/a.pem",
						     "sub/x/.env", "sub/open", "sub/.env.example" };

		for (size_t j = 0; j < ARRAY_SIZE(names); j++) {
			char path[64];

			snprintf(path, sizeof(path), "%s/%s", i ? "copy" : "home/app", names[j]);
			assert_int_equal(rights_of(f, path) & (R | W), j < 4 ? 0 : i ? R | W : R);
		}
	}
}

/* The identity is the tests' own git's alone: sbx's has to do without one. */
static int setup(void **state)
{
	int ret = fixture_setup(state);

	put_file("home/.config/git/config", "[user]\nname = Test\nemail = test@example.invalid\n");
	return ret || unsetenv("GIT_AUTHOR_NAME");
}
#define git_test(name) cmocka_unit_test_setup_teardown(name, setup, fixture_teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		git_test(work_is_committed_and_the_origin_untouched),
		git_test(no_work_leaves_nothing),
		git_test(the_sandboxs_commits_are_work),
		git_test(every_shape_of_repository),
		git_test(a_failed_provision_leaves_nothing),
		git_test(another_repository_cannot_be_lured_in),
		git_test(nothing_that_a_sandbox_wrote_is_run),
		git_test(writes_stay_in_the_repository),
		git_test(an_edit_in_the_second_of_the_checkout_is_work),
		git_test(odd_files_neither_block_nor_get_lost),
		git_test(a_filled_submodule_keeps_the_folder),
		git_test(the_real_refs_are_out_of_reach),
		git_test(the_users_rules_decide_what_is_committed),
		git_test(many_at_once_in_a_program_that_ignores_sigchld),
		git_test(git_is_held_to_its_scope_and_its_time),
		git_test(denies_hold_in_the_copy_and_in_the_origin),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
