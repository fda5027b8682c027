// SPDX-License-Identifier: MIT
/* What counts as a change and as a conflict, and how changes are shown. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "support/layer.h"
#include "workspace/overlay/patch.h"
#include "workspace/tree.h"

/* Each side's commands run in its own folder, and "apply" applies. */
static const struct story {
	const char *inside, *outside, *changes;
	const char *later_inside, *later_outside, *later_changes;
} stories[] = {
	{ ": >>a; touch b; chmod 644 d/f; cp d/f t; mv t d/f", "", "" },
	{ "echo x >>a; rm b; chmod +x d/f; chmod 700 d .; ln -sfn b l; mkdir n; mkfifo n/p", "",
	  "mode .; modified a; deleted b; mode d; mode d/f; modified l; added n; added n/p; " },
	{ "rm -r a d; mkdir a; touch a/f; ln -s e d", "",
	  "type a; added a/f; type d; deleted d/f; deleted d/s; deleted d/s/g; " },
	{ "cp -a d t; rm -r d; mv t d; rm d/s/g", "", "deleted d/s/g; " },
	{ "chmod u+s a", "", "" },
	/* Neighbours and equal changes are no conflict. */
	{ "echo x >>d/f; touch d/n", "echo y >>a; touch d/m n; rm -r b d/s",
	  "modified d/f; added d/n; " },
	{ "echo x >>a; rm b; mkdir n; echo z >n/f; rm -r d",
	  "echo x >>a; rm b; mkdir n; echo z >n/f; rm -r d", "" },
	{ "mkdir n; touch n/mine", "mkdir n; touch n/theirs", "added n/mine; " },
	{ "mv a c; mv b d/b; echo x >>d/b", "touch n d/n",
	  "deleted a; deleted b; added c; added d/b; " },
	{ "rm -r d", "rm d/f", "deleted d; deleted d/s; deleted d/s/g; " },
	{ "rm d/f", "rm -r d", "" },
	{ "echo x >>a", "chmod 700 .", "modified a; " },
	/* Conflicts. */
	{ "echo x >>a", "echo y >>a", "modified a (changed outside); " },
	{ "echo x >>a", "cp -p a t; echo A >a; touch -r t a", "modified a (changed outside); " },
	{ "echo x >>a", "mv b a", "modified a (changed outside); " },
	{ "echo x >>a; rm b", "rm a", "added a (deleted outside); deleted b; " },
	{ "rm a", "chmod +x a", "deleted a (changed outside); " },
	{ "echo x >n", "echo y >n", "modified n (created outside); " },
	{ "rm -r d/s", "touch d/s/n",
	  "deleted d/s; deleted d/s/g; deleted d/s/n (created outside); " },
	{ "rm -r d/s", "mkdir d/s/n",
	  "deleted d/s; deleted d/s/g; deleted d/s/n (created outside); " },
	{ "touch d/s/n", "rm -r d/s",
	  "added d/s (deleted outside); added d/s/n (its folder was deleted outside); " },
	{ "echo x >>d/f", "mv d t; mv e d", "modified d/f (changed outside); " },
	{ "echo x >>d/f", "rm -r d; ln -s e d",
	  "type d (deleted outside); added d/f (its folder was deleted outside); " },
	{ "chmod 700 d", "chmod 750 d", "mode d (changed outside); " },
	{ "sed -i s/a/x/ a", "mv a c", "added a (deleted outside); " },
	{ "echo a >b; echo x >>b; rm a", "rm b", "deleted a; added b (deleted outside); " },
	{ "echo x >>d/f", "mv d t; mv e d; touch d/n", "modified d/f (changed outside); " },
	/* What times alone would take for a conflict. */
	{ "chmod 700 d; touch d/n", "touch d/m", "mode d; added d/n; " },
	{ "echo x >>d/f", "touch n; touch d; chmod 700 d", "modified d/f; " },
	{ "mv a d/c; echo x >d/c", "touch d/n", "deleted a; added d/c; " },
	/* After an apply. */
	{ "rm -r d", "", "deleted d; deleted d/f; deleted d/s; deleted d/s/g; ",
	  "mkdir -p d/s; touch d/f", "", "added d; added d/f; added d/s; " },
	{ "touch n", "", "added n; ", "mv a c; echo x >c", "", "deleted a; added c; " },
	{ "touch n", "", "added n; ", "echo x >>a", "rm a", "added a (deleted outside); " },
	{ "echo x >>a", "", "modified a; ", "echo y >>a", "", "modified a; " },
	{ "echo x >>a", "", "modified a; ", "echo y >>a", "echo z >>a",
	  "modified a (changed outside); " },
	{ "echo x >>a", "", "modified a; ", "echo y >>a", "rm a", "added a (deleted outside); " },
	{ "echo x >>a; rm b; mkdir n; touch n/f", "", "modified a; deleted b; added n; added n/f; ",
	  "", "echo y >>a; touch b; rm -r n", "" },
	{ "mkdir n; touch n/f", "", "added n; added n/f; ", "mv n/f n/g", "",
	  "deleted n/f; added n/g; " },
	{ "rm -r e; mkdir e", "", "deleted e/f; ", "", "touch e/n; chmod 700 e", "" },
	{ "rm b", "", "deleted b; ", "echo x >b", "echo y >b", "modified b (created outside); " },
};

static void run_in(const char *folder, const char *commands)
{
	char line[512];

	snprintf(line, sizeof(line), "set -e; cd %s; %s", folder, commands);
	if (*commands)
		shell(line);
}

static void play(struct fixture *f, const char *inside, const char *outside, const char *changes)
{
	auto_free char *before = NULL;
	auto_free char *after = NULL;

	run_in("view", inside);
	run_in("w", outside);
	assert_changes("layer", changes);
	before = describe_tree("w");
	if (strchr(changes, '('))
		assert_fails(f, try_apply(f, "layer"), SBX_ERR_CONFLICT,
			     "nothing was applied: conflict in");
	else
		assert_applies(f, "layer");
	after = describe_tree("w");
	assert_int_equal(!strcmp(before, after), strchr(changes, '(') || !*changes);
	assert_changes("layer", strchr(changes, '(') ? changes : "");
}

static void each_story_has_its_changes(void **state)
{
	shell("mkdir -p first/d/s first/e && cd first && for f in a b d/f d/s/g e/f; do echo $f >$f; done && ln -s a l");
	for (const struct story *story = stories; story < stories + ARRAY_SIZE(stories); story++) {
		remove_tree("w");
		remove_tree("layer");
		copy_tree("first", "w");
		layer_start("layer", "view");
		play(*state, story->inside, story->outside, story->changes);
		if (story->later_changes)
			play(*state, story->later_inside, story->later_outside,
			     story->later_changes);
		unmount("view");
	}
}

static void the_start_is_exact_though_file_times_are_coarse(void **state)
{
	for (int round = 0; round < 20; round++) {
		remove_tree("w");
		put_file("w/before", "1");
		put_file("w/after", "0");
		layer_start("layer", NULL);
		put_file("w/after", "1");
		put_file("layer/upper/before", "2");
		put_file("layer/upper/after", "2");
		assert_changes("layer", "modified after (changed outside); modified before; ");
		remove_tree("layer");
	}
}

static void another_workspace_at_the_same_path_is_a_conflict(void **state)
{
	put_file("next/f", "1");
	layer_start("layer", NULL);
	put_file("layer/upper/f", "2");
	shell("chmod --reference w next && mv w old && mv next w");
	assert_changes("layer", "modified f (its folder was replaced outside); ");
}

static void a_fork_knows_what_was_applied(void **state)
{
	auto_close int from = -1;
	auto_close int to = -1;

	layer_start("layer", "view");
	shell("echo 1 >view/f && echo 1 >view/g");
	assert_applies((struct fixture *)*state, "layer");
	copy_tree("layer/upper", "fork/upper");
	from = open("layer", O_PATH | O_CLOEXEC);
	to = open("fork", O_PATH | O_CLOEXEC);
	assert_int_equal(changes_inherit(from, to, NULL), 0);
	shell("echo 2 >>fork/upper/f && echo 2 >>w/g");
	assert_changes("fork", "modified f; ");
}

static void too_deep_a_tree_and_a_bad_baseline_are_refused(void **state)
{
	struct fixture *f = *state;
	auto_buffer struct buffer path = { 0 };

	layer_start("layer", NULL);
	buffer_add_text(&path, "layer/upper");
	for (int i = 0; i < TREE_DEPTH_MAX; i++)
		buffer_add_text(&path, "/d");
	assert_int_equal(file_make_dirs(path.data, 0755), 0);
	assert_applies(f, "layer");
	buffer_add_text(&path, "/d");
	assert_int_equal(file_make_dirs(path.data, 0755), 0);
	assert_fails(f, try_apply(f, "layer"), SBX_ERR_LIMIT, "more than 200 folders deep");
	shell("truncate -s -1 layer/baseline");
	assert_fails(f, try_apply(f, "layer"), SBX_ERR_INVALID, "baseline is damaged");
	shell("printf 'sbxl\\2%040d' 0 >layer/baseline");
	assert_fails(f, try_apply(f, "layer"), SBX_ERR_INVALID, "another version");
}

static char *patch_of(bool for_terminal)
{
	auto_layer struct overlay_folders folders = layer_open("layer");
	auto_changes struct changes changes = { 0 };
	auto_buffer struct buffer patch = { 0 };
	struct sbx_error err;
	int ret = changes_list(&folders, &changes, &err)
			  ?: patch_make(&folders, &changes, for_terminal, &patch, &err);

	assert_string_equal(ret ? err.message : "", "");
	return buffer_take(&patch);
}

static void git_applies_the_patch(void **state)
{
	auto_free char *patch = NULL;

	shell("cd w && mkdir d && seq 50 >long && printf x >open && touch empty && "
	      "for f in gone run d/f kind emptied 'a b' folder; do echo $f >\"$f\"; done && ln -s run l");
	copy_tree("w", "copy");
	layer_start("layer", "view");
	shell("cd view && sed -i '5d;40s/$/\\r/' long && printf y >>open && rm -r gone empty kind d folder && "
	      "chmod +x run long && ln -s run kind && ln -sfn long l && : >emptied && echo c >>'a b' && "
	      "echo f >d && mkdir folder && touch folder/new && printf '\\033\\377' >\"$(printf 'q\"\\n\\033')\"");
	copy_tree("view", "expected");
	shell("cd view && printf '\\0' >binary && mkdir .git bare && touch .git/HEAD && mkfifo pipe && truncate -s 1G huge");
	patch = patch_of(false);
	assert_contains(patch, "# Binary file binary: added\n");
	assert_contains(patch, "# Large file huge: added\n");
	assert_contains(patch, "# Folder bare: added\n");
	assert_contains(patch, "--- a/long\n+++ b/long\n@@ -2,7 +2,6 @@\n 2\n 3\n 4\n-5\n");
	put_file("patch", patch);
	shell("cd copy && git apply --whitespace=nowarn ../patch");
	assert_same_trees("copy", "expected");
}

static void a_patch_cannot_steer_a_terminal(void **state)
{
	auto_free char *patch = NULL;

	layer_start("layer", NULL);
	put_file("layer/upper/\033]0;\n", "\t\033[2J\r\n");
	patch = patch_of(true);
	assert_contains(patch, "+++ \"b/\\033]0;\\012\"\n@@ -0,0 +1,1 @@\n+\t\\x1b[2J\\x0d\n");
	assert_null(strchr(patch, '\033'));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		layer_test(each_story_has_its_changes),
		layer_test(the_start_is_exact_though_file_times_are_coarse),
		layer_test(another_workspace_at_the_same_path_is_a_conflict),
		layer_test(a_fork_knows_what_was_applied),
		layer_test(too_deep_a_tree_and_a_bad_baseline_are_refused),
		layer_test(git_applies_the_patch),
		layer_test(a_patch_cannot_steer_a_terminal),
	};

	return cmocka_run_group_tests(tests, layer_enter_namespace, NULL);
}
