// SPDX-License-Identifier: MIT
/*
 * An interrupted apply is not replayed. Its journal tells which steps were done, the rest is
 * cleared away, and what remains is listed and judged afresh. The upper folder is never written.
 */
#include "pool/workspace/apply.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <time.h>

#include "base/system.h"
#include "policy/path.h"
#include "pool/workspace/apply_policy.h"
#include "pool/workspace/apply_steps.h"
#include "pool/workspace/changes_scan.h"

#define LOCK_POLL_NS 3000000

/* Anyone who can read the folder can hold its lock, so the wait has an end. */
static int lock_folder(int base_fd, struct sbx_error *err)
{
	auto_folder struct folder base = { .fd = -1 };
	uint64_t end_us = clock_now_us() + APPLY_WAIT_MS * 1000ULL;
	int ret = folder_enter(&base, base_fd, "");

	if (ret)
		return error_system(err, ret, "cannot open the workspace");
	while (flock(base.fd, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK)
			return error_system(err, errno, "cannot lock the workspace");
		if (clock_now_us() > end_us)
			return error_set(err, SBX_ERR_TIMEOUT,
					 "another process keeps the workspace locked");
		nanosleep(&(struct timespec){ .tv_nsec = LOCK_POLL_NS }, NULL);
	}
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

static int close_journal(int layer_fd, const struct records *known, struct sbx_error *err)
{
	int ret = journal_write(layer_fd, BASELINE_FILE, known, err);

	if (!ret && unlinkat(layer_fd, JOURNAL_FILE, 0) < 0 && errno != ENOENT)
		return error_system(err, errno, "cannot remove the workspace's " JOURNAL_FILE);
	return ret;
}

/* Returns 1 if there was a journal. */
static int clean(const struct overlay_folders *folders, struct sbx_error *err)
{
	auto_records struct records journal = { 0 };
	int ret = journal_read(folders->layer_fd, JOURNAL_FILE, &journal, err);

	return ret == -ENOENT ? 0 : ret ?: apply_clean(folders->base_fd, &journal, err) ?: 1;
}

static int recover(const struct overlay_folders *folders, struct sbx_error *err)
{
	auto_records struct records known = { 0 };
	int ret = clean(folders, err);

	if (ret <= 0)
		return ret;
	return journal_load(folders, &known, err) ?: close_journal(folders->layer_fd, &known, err);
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

static int write_changes(struct apply *apply, int layer_fd)
{
	struct records *journal = &apply->journal;
	struct sbx_error *err = apply->err;

	if (getrandom(&journal->token, sizeof(journal->token), 0) < 0)
		return error_system(err, errno, "cannot get random bytes");
	/* The first journal names what staging will leave, and the second what the renames will. */
	return apply_plan(apply)
		       ?: journal_write(layer_fd, JOURNAL_FILE, journal, err)
		       ?: apply_stage(apply)
		       ?: journal_write(layer_fd, JOURNAL_FILE, journal, err)
		       ?: apply_verify(apply) ?: check_conflicts(apply)
		       ?: apply_commit(apply) ?: check_conflicts(apply);
}

/* Records that the scan did not come to are of no more use, and are dropped here. */
static int complete(const struct overlay_folders *folders, struct records *journal,
		    struct sbx_error *err)
{
	auto_records struct records known = { journal->start_ns };

	for (size_t i = 0; i < journal->count; i++) {
		struct record *record = &journal->items[i];

		if (record->flags & RECORD_OPAQUE_NEXT)
			record->flags |= RECORD_OPAQUE;
		if (S_ISDIR(record->base.mode))
			record->flags |= RECORD_RESTAMP;
	}
	return journal_fold(folders->base_fd, journal, &known, err)
		       ?: close_journal(folders->layer_fd, &known, err);
}

static int carry_out(const struct overlay_folders *folders, struct apply *apply)
{
	int ret = check_conflicts(apply);

	if (!ret && apply->changes->count)
		ret = write_changes(apply, folders->layer_fd);
	trail_done(&apply->base);
	trail_done(&apply->upper);
	ret = ret ?: complete(folders, &apply->journal, apply->err);
	if (!ret)
		return 0;
	/* If this fails too, the journal stays for the next time. */
	recover(folders, NULL);
	error_prefix(apply->err,
		     apply->partial ? "the apply is unfinished" : "nothing was applied");
	if (apply->partial && !apply->changes->conflict_count)
		error_hint(apply->err, "apply again to finish it");
	return ret;
}

int apply_changes(const struct overlay_folders *folders, const struct policy *policy,
		  struct changes *out, struct sbx_error *err)
{
	auto_cleanup(unlock_folder) int lock = lock_folder(folders->base_fd, err);
	auto_close int upper_fd = lock < 0 ? lock : changes_open_upper(folders->layer_fd, err);
	struct apply apply = { { folders->base_fd }, { upper_fd }, out, .err = err };
	int ret = upper_fd < 0 ? upper_fd : recover(folders, err);

	if (ret)
		return ret;
	/* So that no file can change and keep the times that are recorded for it. */
	journal_pass_time(folders->layer_fd);
	ret = changes_scan(folders, out, &apply.journal, err)
		      ?: apply_check_policy(policy, out, folders->base_fd, upper_fd, err) ?: carry_out(folders, &apply);
	records_done(&apply.journal);
	return ret;
}

int apply_abandon(const struct overlay_folders *folders, struct sbx_error *err)
{
	auto_cleanup(unlock_folder) int lock = -1;
	int ret;

	if (faccessat(folders->layer_fd, JOURNAL_FILE, F_OK, 0) < 0)
		return 0;
	lock = lock_folder(folders->base_fd, err);
	ret = lock < 0 ? lock : clean(folders, err);
	return ret < 0 ? ret : 0;
}
