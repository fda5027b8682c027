// SPDX-License-Identifier: MIT
/*
 * An interrupted apply is taken back or, once its journal is marked as committed, completed. What
 * remains is listed and judged afresh.
 */
#include "workspace/overlay/apply.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>

#include "base/path.h"
#include "base/system.h"
#include "workspace/overlay/apply_policy.h"
#include "workspace/overlay/apply_steps.h"
#include "workspace/overlay/changes_scan.h"
#include "workspace/waiting.h"

static int lock_folder(int base_fd, struct sbx_error *err)
{
	auto_folder struct folder base = { .fd = -1 };
	int ret = folder_enter(&base, base_fd, "");

	if (ret)
		return error_system(err, ret, "cannot open the workspace");
	ret = waiting_lock(base.fd, "the real folder", err);
	if (ret)
		return ret;
	ret = fcntl(base.fd, F_DUPFD_CLOEXEC, 0);
	return ret < 0 ? error_system(err, errno, "cannot lock the workspace") : ret;
}

/* Closing is not enough if another thread has forked meanwhile. */
static void unlock_folder(int *fd)
{
	if (*fd >= 0)
		flock(*fd, LOCK_UN);
	close_fd(fd);
}

static int remove_journal(int layer_fd, const char *file, struct sbx_error *err)
{
	if (unlinkat(layer_fd, file, 0) < 0 && errno != ENOENT)
		return error_system(err, errno, "cannot remove the workspace's %s", file);
	return 0;
}

/* Records that the scan did not reach are obsolete, and are dropped here. */
static int complete(const struct overlay_folders *folders, struct records *journal,
		    struct sbx_error *err)
{
	auto_records struct records known = { journal->start_ns };
	int ret = apply_clean(folders->base_fd, journal, true, NULL, err);

	for (size_t i = 0; i < journal->count; i++) {
		struct record *record = &journal->items[i];

		if (record->flags & RECORD_OPAQUE_NEXT)
			record->flags |= RECORD_OPAQUE;
		if (S_ISDIR(record->base.mode))
			record->flags |= RECORD_RESTAMP;
	}
	ret = ret ?: journal_fold(folders->base_fd, journal, &known, err);
	ret = ret ?: journal_write(folders->layer_fd, BASELINE_FILE, &known, err);
	return ret ?: remove_journal(folders->layer_fd, COMMITTED_FILE, err);
}

static int take_back(const struct overlay_folders *folders, const struct records *journal,
		     struct sbx_error *err)
{
	auto_records struct records known = { 0 };
	auto_buffer struct buffer kept = { 0 };
	int ret = apply_clean(folders->base_fd, journal, false, &kept, err);

	ret = ret ?: journal_load(folders, &known, err);
	ret = ret ?: journal_write(folders->layer_fd, BASELINE_FILE, &known, err);
	ret = ret ?: remove_journal(folders->layer_fd, JOURNAL_FILE, err);
	if (!kept.size)
		return ret;
	ret = error_set(
		err, SBX_ERR_CONFLICT,
		"a file was written outside during an apply, and its earlier version is kept as %.600s",
		kept.data);
	error_hint(err, "merge each *.sbx-kept-* with its file, and remove it");
	return ret;
}

static int recover(const struct overlay_folders *folders, struct sbx_error *err)
{
	auto_records struct records journal = { 0 };
	int ret = journal_read(folders->layer_fd, COMMITTED_FILE, &journal, err);

	if (ret != -ENOENT)
		return ret ?: complete(folders, &journal, err);
	ret = journal_read(folders->layer_fd, JOURNAL_FILE, &journal, err);
	if (ret == -ENOENT)
		return 0;
	return ret ?: take_back(folders, &journal, err);
}

static int check_conflicts(const struct apply *apply)
{
	const struct changes *changes = apply->changes;
	const struct change *first = changes->items;
	char more[48] = "";
	int ret;

	if (!changes->conflict_count)
		return 0;
	while (!first->conflict)
		first++;
	if (changes->conflict_count > 1)
		snprintf(more, sizeof(more), " and %zu more", changes->conflict_count - 1);
	ret = error_set(apply->err, SBX_ERR_CONFLICT, "conflict in %.600s (%s)%s", first->path,
			first->conflict, more);
	error_hint(apply->err, "make each such file the same on both sides, and apply again");
	return ret;
}

static int mark_committed(int layer_fd, struct sbx_error *err)
{
	if (renameat(layer_fd, JOURNAL_FILE, layer_fd, COMMITTED_FILE) < 0)
		return error_system(err, errno, "cannot rename the workspace's " JOURNAL_FILE);
	return 0;
}

static int write_changes(struct apply *apply, int layer_fd)
{
	struct records *journal = &apply->journal;
	struct sbx_error *err = apply->err;
	int ret;

	if (getrandom(&journal->token, sizeof(journal->token), 0) < 0)
		return error_system(err, errno, "cannot get random bytes");
	/*
	 * The journal is written twice: with what staging will create, then with what the renames
	 * will.
	 */
	ret = apply_plan(apply) ?: journal_write(layer_fd, JOURNAL_FILE, journal, err);
	ret = ret ?: apply_stage(apply) ?: journal_write(layer_fd, JOURNAL_FILE, journal, err);
	ret = ret ?: apply_verify(apply) ?: check_conflicts(apply);
	ret = ret ?: apply_swap(apply) ?: check_conflicts(apply);
	return ret ?: mark_committed(layer_fd, err);
}

static int carry_out(const struct overlay_folders *folders, struct apply *apply)
{
	struct sbx_error failure;
	int ret = check_conflicts(apply), undone;

	if (!ret && apply->changes->count)
		ret = write_changes(apply, folders->layer_fd);
	dir_cursor_done(&apply->base);
	dir_cursor_done(&apply->upper);
	if (!ret) {
		/*
		 * The commit must be on disk before the old files go, or a rollback after a crash
		 * would need them.
		 */
		tree_sync_top(folders->layer_fd);
		ret = complete(folders, &apply->journal, apply->err);
		if (ret)
			error_prefix(
				apply->err,
				"the changes are written, and another apply finishes the rest");
		return ret;
	}
	/* If this fails too, the journal stays for the next time. */
	undone = recover(folders, &failure);
	if (undone && failure.code == SBX_ERR_CONFLICT && apply->err)
		*apply->err = failure;
	else
		error_prefix(apply->err, "nothing was applied");
	return ret;
}

int apply_changes(const struct overlay_folders *folders, const struct policy *policy, bool links,
		  struct changes *out, struct sbx_error *err)
{
	auto_cleanup(unlock_folder) int lock = lock_folder(folders->base_fd, err);
	auto_close int upper_fd = lock < 0 ? lock : changes_open_upper(folders->layer_fd, err);
	struct apply apply = {
		{ folders->base_fd }, { upper_fd }, out, .links = links, .err = err
	};
	int ret = upper_fd < 0 ? upper_fd : recover(folders, err);

	if (ret)
		return ret;
	/* So that no file can change and keep the times that are recorded for it. */
	journal_pass_time(folders->layer_fd);
	ret = changes_scan(folders, out, &apply.journal, err);
	ret = ret ?: apply_check_policy(policy, out, folders->base_fd, upper_fd, err);
	ret = ret ?: carry_out(folders, &apply);
	records_done(&apply.journal);
	return ret;
}

int apply_recover(const struct overlay_folders *folders, struct sbx_error *err)
{
	auto_cleanup(unlock_folder) int lock = -1;

	if (faccessat(folders->layer_fd, JOURNAL_FILE, F_OK, 0) < 0 &&
	    faccessat(folders->layer_fd, COMMITTED_FILE, F_OK, 0) < 0)
		return 0;
	lock = lock_folder(folders->base_fd, err);
	return lock < 0 ? lock : recover(folders, err);
}
