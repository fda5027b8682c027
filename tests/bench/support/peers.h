/* SPDX-License-Identifier: MIT */
/*
 * The sandboxes that are compared, each with the policy that is nearest to sbx's default preset.
 * These need the surroundings that tests/bench/as-user sets up.
 */
#ifndef SBX_TESTS_BENCH_PEERS_H
#define SBX_TESTS_BENCH_PEERS_H

#include "rig.h"

/* Where mirror.py listens. */
#define MIRROR_PORT "4873"
#define MIRROR "127.0.0.1:" MIRROR_PORT

enum peer {
	PEER_NONE,
	PEER_PRIVATE, /* sbxctl with no agent */
	PEER_AGENT,   /* sbxctl, which finds the user's own agent */
	PEER_BUBBLEWRAP,
	PEER_SRT,
	PEER_CODEX,
	PEERS
};
extern const char *const peer_names[PEERS];

struct peer_run {
	char *const *argv;
	bool online;	    /* it may reach the mirror */
	char *policy;	    /* for sbx, in place of the default preset */
	int output, errors; /* 0 means /dev/null */
};

/* Writes the peers' settings, and makes sure that each confines and that sbx takes the meant agent.
 */
void peers_prepare(void);
pid_t peer_start(enum peer peer, const struct peer_run *how);
/* Removes the compiled tables from the user's store, so that the next start is a first one. */
void forget_tables(void);

#endif
