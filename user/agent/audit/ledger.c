// SPDX-License-Identifier: MIT
#include "agent/audit/ledger.h"

#include <utlist.h>

#include "protocol/message.h"

#define ACCOUNT_DENIALS_MAX 200
/* Escaping for JSON can double this, and the result must fit a frame. */
#define ACCOUNT_BYTES_MAX (256U << 10)
#define LEDGER_ACCOUNTS_MAX 256
#define LEDGER_BYTES_MAX (1U << 20)

struct account {
	uint64_t cmd_cgroup;
	uint64_t lost;
	bool collected;
	size_t bytes;
	size_t count;
	struct denial *denials[ACCOUNT_DENIALS_MAX];
	struct account *prev, *next;
};

static void account_close(struct ledger *ledger, struct account *account)
{
	uint64_t total = account->lost;

	for (size_t i = 0; i < account->count; i++) {
		total += account->denials[i]->count;
		free(account->denials[i]);
	}
	if (!account->collected)
		ledger->unassigned += total;
	ledger->bytes -= account->bytes;
	ledger->account_count--;
	DL_DELETE(ledger->accounts, account);
	free(account);
}

static struct account *account_find(const struct ledger *ledger, uint64_t cmd_cgroup)
{
	struct account *account;

	DL_FOREACH(ledger->accounts, account)
		if (account->cmd_cgroup == cmd_cgroup)
			break;
	return account;
}

/* Closes collected accounts, oldest first, and others only when there are too many. */
static void make_room(struct ledger *ledger)
{
	struct account *account, *next;

	DL_FOREACH_SAFE(ledger->accounts, account, next)
		if (account->collected && (ledger->account_count >= LEDGER_ACCOUNTS_MAX ||
					   ledger->bytes > LEDGER_BYTES_MAX - ACCOUNT_BYTES_MAX))
			account_close(ledger, account);
	if (ledger->accounts && ledger->account_count >= LEDGER_ACCOUNTS_MAX)
		account_close(ledger, ledger->accounts);
}

static struct account *account_open(struct ledger *ledger, uint64_t cmd_cgroup)
{
	struct account *account = account_find(ledger, cmd_cgroup);

	if (account || !cmd_cgroup)
		return account;
	make_room(ledger);
	account = calloc(1, sizeof(*account));
	if (!account)
		return NULL;
	account->cmd_cgroup = cmd_cgroup;
	DL_APPEND(ledger->accounts, account);
	ledger->account_count++;
	return account;
}

static bool account_keep(struct ledger *ledger, struct account *account,
			 const struct denial *denial)
{
	size_t size = denial_size(denial);

	for (size_t i = 0; i < account->count; i++) {
		if (denial_repeats(account->denials[i], denial)) {
			account->denials[i]->count += denial->count;
			return true;
		}
	}
	if (account->count == ACCOUNT_DENIALS_MAX || account->bytes + size > ACCOUNT_BYTES_MAX ||
	    ledger->bytes + size > LEDGER_BYTES_MAX)
		return false;
	account->denials[account->count] = denial_copy(denial);
	if (!account->denials[account->count])
		return false;
	account->count++;
	account->bytes += size;
	ledger->bytes += size;
	return true;
}

void ledger_add(struct ledger *ledger, uint64_t cmd_cgroup, const struct denial *denial)
{
	struct account *account = account_open(ledger, cmd_cgroup);

	if (!account)
		ledger->unassigned += denial->count;
	else if (!account->collected && (!denial->op || !account_keep(ledger, account, denial)))
		account->lost += denial->count;
}

void ledger_collect(struct ledger *ledger, uint64_t cmd_cgroup, const struct subject *subject,
		    struct json_object *reply)
{
	struct account *account = account_open(ledger, cmd_cgroup);
	struct json_object *denials = json_object_new_array();
	uint64_t lost = ledger->unassigned;

	ledger->unassigned = 0;
	if (account) {
		account->collected = true;
		account->lost += lost;
		lost = account->lost;
	}
	for (size_t i = 0; account && denials && i < account->count; i++)
		json_object_array_add(denials, denial_json(account->denials[i], subject));
	field_set(reply, "denials", denials);
	field_set_number(reply, "denials_lost", lost);
}

void ledger_forget(struct ledger *ledger, uint64_t cmd_cgroup)
{
	struct account *account = account_find(ledger, cmd_cgroup);

	if (account)
		account_close(ledger, account);
}

void ledger_done(struct ledger *ledger)
{
	while (ledger->accounts)
		account_close(ledger, ledger->accounts);
}
