// SPDX-License-Identifier: MIT
#include "pool/worker/supervisor/asking.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

#include "pool/worker/supervisor/handlers.h"
#include "pool/worker/supervisor/reports.h"

#define SLOTS 64

/* Each holds 0, the ID of a question that is open, or that ID with one of these. */
#define ANSWERED (1U << 31)
#define ALLOWED (1U << 30)
static atomic_uint slots[SLOTS];
static atomic_uint last_id;

void supervisor_answer(uint64_t id, bool allowed)
{
	unsigned int open = id;

	if (atomic_compare_exchange_strong(&slots[id % SLOTS], &open,
					   id | ANSWERED | (allowed ? ALLOWED : 0)))
		syscall(SYS_futex, &slots[id % SLOTS], FUTEX_WAKE_PRIVATE, 1);
}

static long await_answer(void *context)
{
	atomic_uint *slot = context;
	const unsigned int seen = *slot;

	if (seen & ANSWERED)
		return seen & ALLOWED ? 0 : -EACCES;
	syscall(SYS_futex, slot, FUTEX_WAIT_PRIVATE, seen, NULL);
	return -EINTR;
}

static unsigned int take_slot(void)
{
	for (int tries = 0; tries < SLOTS; tries++) {
		unsigned int id = ++last_id % ALLOWED, none = 0;

		if (id && atomic_compare_exchange_strong(&slots[id % SLOTS], &none, id))
			return id;
	}
	return 0;
}

static long ask(struct call *call)
{
	struct denial denial = { .seq = take_slot(),
				 .op = denial_op_name(SBX_OP_WRITE),
				 .target = call->asking.paths[call->asking.count],
				 .rule = call->asking.rule };
	atomic_uint *slot = &slots[denial.seq % SLOTS];
	long ret = -EACCES;

	if (denial.seq && reports_add(call, &denial))
		ret = call_wait(call, await_answer, slot);
	if (denial.seq)
		*slot = 0;
	denial.seq = 0;
	if (ret == -EACCES || ret == -ENFILE) {
		reports_add(call, &denial);
		return -EACCES;
	}
	return ret;
}

int asking_consult(struct call *call, const char *path, const char *rule)
{
	struct asking *asking = &call->asking;

	for (size_t i = 0; i < asking->count; i++) {
		if (!strcmp(asking->paths[i], path)) {
			asking->is_answered = true;
			return 0;
		}
	}
	if (asking->count == ARRAY_SIZE(asking->paths))
		return -EACCES;
	asking->is_open = true;
	snprintf(asking->paths[asking->count], PATH_MAX, "%s", path);
	snprintf(asking->rule, sizeof(asking->rule), "%s", rule);
	return -EACCES;
}

int asking_confirm(struct call *call)
{
	struct asking *asking = &call->asking;

	asking->is_needless = asking->is_required && !asking->is_answered;
	return asking->is_needless ? -EACCES : 0;
}

/* Under the bpf enforcer, all other calls are left to the LSM. */
static bool touches_protected_file(struct call *call)
{
	for (int i = 0; i < 2 && (call->shape->at[i].dir || call->shape->at[i].path); i++) {
		PLACE(place);
		const bool has_path =
			call->shape->at[i].path && call_argument(call, call->shape->at[i].path);
		int ret = has_path ? find_argument(call, &place, i, FIND_NAME, SBX_OP_WRITE)
				   : find_file(call, &place, 0, SBX_OP_WRITE);

		if (!ret && judge_is_protected(call, &place, has_path))
			return true;
	}
	return false;
}

long asking_serve(struct call *call)
{
	struct asking *asking = &call->asking;
	const bool asks = supervisor.flags & SPEC_ASK;

	/* A second name for a protected file would outlast the answer. */
	asking->is_possible = asks && call->shape->serve != serve_link;
	asking->count = 0;
	asking->is_required = asks && supervisor.flags & SPEC_REVIEWS_ONLY &&
			      (call->shape->at[0].dir || call->shape->at[0].path);
	if (asking->is_required && !touches_protected_file(call))
		return CALL_CONTINUE;
	for (;; asking->count++) {
		long ret;

		asking->is_open = asking->is_answered = asking->is_needless = false;
		ret = call->shape->serve(call);
		if (asking->is_needless)
			return CALL_CONTINUE;
		if (!asking->is_open || ret != -EACCES)
			return ret;
		ret = ask(call);
		if (ret)
			return ret;
	}
}
