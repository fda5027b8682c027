/* SPDX-License-Identifier: MIT */
/*
 * What the benchmarks share. Each is called as NAME SBXCTL, uses the agent at $SBX_SOCKET, fills
 * the current folder, and exits at the first failure.
 */
#ifndef SBX_TESTS_BENCH_RIG_H
#define SBX_TESTS_BENCH_RIG_H

#include <err.h>
#include <stdbool.h>
#include <sys/types.h>

#include <sbx.h>

#include "figure.h"

#define WORDS(...) ((char *const[]){ __VA_ARGS__, NULL })
#define BUBBLEWRAP_SYSTEM                                                                    \
	"bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", \
		"--tmpfs", "/tmp"
#define BUBBLEWRAP BUBBLEWRAP_SYSTEM, "--bind", rig.workspace, rig.workspace

extern struct rig {
	char *sbxctl;
	char *workspace;
	struct sbx_client *client;
	struct sbx_policy *policy; /* the default preset */
	struct sbx_policy *alone;  /* the same with no supervisor */
	struct sbx_error error;
} rig;

void rig_open(char **argv);
/* A forked child needs handles of its own. */
void rig_connect(void);
/* For what a call of libsbx returned after it was given &rig.error. */
void check(int ret);
bool rig_has_workers(void);
/* Returns once the pool has no worker, not even one that is ending. */
void rig_empty_pool(void);
pid_t rig_find_agent(void);

/* USUAL, or fewer if $SBX_BENCH_TURNS asks for a quick trial. */
int rig_turns(int usual);
/* Whether NAME is among the CHOSEN, or there are none. */
bool is_chosen(char **chosen, const char *name);

/* In STDIO, -1 means /dev/null. */
pid_t start_on(char *const *argv, char *const *env, const int stdio[3]);
/* Stdio is /dev/null, but for INPUT and OUTPUT unless they are -1. */
pid_t start_with(char *const *argv, char *const *env, int input, int output);
pid_t start(char *const *argv);
void finish(pid_t pid, const char *what);
void run(char *const *argv);

/* Writes COUNT files of 2 KiB, named FOLDER/N/M with a hundred in each subfolder. */
void make_files(const char *folder, int count);
#define FILES_PER_FOLDER 100

#endif
