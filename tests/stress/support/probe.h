/* SPDX-License-Identifier: MIT */
/* What runs inside the sandboxes, which is this program too, and how the parts steer it. */
#ifndef STRESS_PROBE_H
#define STRESS_PROBE_H

#include <stdatomic.h>

#include "rig.h"

/* Shared with one probe, through a file in the workspace. */
struct board {
	atomic_ulong pause_us; /* between two rounds */
	atomic_ulong idle_us;  /* between two looks at the next field */
	atomic_ulong wanted;   /* it makes rounds until there are this many */
	atomic_ulong rounds;   /* of a denied read and an allowed one */
	atomic_ulong leaks;    /* denied reads that succeeded */
	atomic_ulong refusals; /* allowed reads that failed */
	atomic_ulong stop;
};

struct probe {
	struct board *board;
	char path[32];
	char sandbox[16];
	uint64_t job;
};

#define FOR_EVER (1UL << 62)
#define PROBE_PROGRAM in_scratch("bin/stress")

/* A pause between rounds that leaves an emulated guest time for other work. */
unsigned long pace_us(void);

/* Runs the command "loop BOARD" or "dial PORT". Returns -1 for any other. */
int probe_main(char **argv);

/* Gives a probe its board. It then needs a process that runs "loop" with probe->path. */
void probe_init(struct probe *probe);
/* The same, as a job in a new sandbox. */
void probe_start(struct probe *probe, const char *policy);
/* Waits for COUNT more rounds, which a probe that does not run FOR_EVER is told to make. */
void probe_advance(struct probe *probe, unsigned long count);
/* Waits for it to stand still. */
void probe_halt(struct probe *probe);
/* Whether it has made rounds, with each read answered as the policy says. */
bool probe_is_sound(const struct probe *probe);
void probe_destroy(struct probe *probe);

/* Writes a policy that denies "secret" and the file OTHER, with further MEMBERS. Returns its path.
 */
const char *policy_write(const char *name, const char *other, const char *members);
/* The members that let a sandbox reach rig.open_port. */
const char *with_network(void);
struct sbx_policy *policy_open(struct sbx_client *client, const char *reference);
struct sbx_sandbox *sandbox_create(const char *reference);
/* Returns the exit code, or -1 with `err` set. */
int sandbox_run(struct sbx_sandbox *sandbox, const char *const *argv);
bool sandbox_reaches(struct sbx_sandbox *sandbox, int port);
/* Whether it reads "plain", and is refused "secret". */
bool sandbox_is_confined(struct sbx_sandbox *sandbox);

struct tally {
	uint64_t denied;
	uint64_t lost;
};
/* What the audit log has on a sandbox. */
struct tally audit_tally(const char *sandbox);

#endif
