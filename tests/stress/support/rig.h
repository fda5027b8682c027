/* SPDX-License-Identifier: MIT */
/* A scratch folder, an agent and a client of it. Whatever fails here bails out. */
#ifndef STRESS_RIG_H
#define STRESS_RIG_H

#include <fcntl.h>
#include <poll.h>
#include <signal.h>

#include "base/file.h"
#include "base/system.h"
#include "protocol/message.h"
#include "tests/selftests/support/tap.h"

/* Nothing waits this long unless it is about to fail. */
#define PATIENCE_MS 120000

struct rig {
	char scratch[128];
	bool bpf;
	bool in_guest;
	pid_t agent;
	uint64_t start_us; /* how long the last start took */
	struct sbx_client *client;
	/* Each greets whoever connects, from the host's loopback. Policies allow only the first. */
	int open_port, closed_port;
};

extern struct rig rig;
extern struct sbx_error err;

/* Makes the workspace the current folder. It holds the files "plain" and "secret". */
void rig_init(unsigned int seed);
uint64_t random_below(uint64_t limit);
/* The text lasts for the next 63 calls. */
const char *text(const char *format, ...) printf_like(1, 2);
const char *in_scratch(const char *name);
void put_file(const char *path, const char *content);
void pause_us(uint64_t us);
/* A child that ends with this process. */
pid_t fork_helper(void);
/* Starts a program of the scratch folder's bin, with FD as its stderr unless that is -1. */
pid_t start_program(int fd, const char *const *argv);
int await_exit(pid_t pid);
#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* For libsbx's calls. */
#define need(call) need_at((call), #call, __FILE__, __LINE__)
void need_at(int ret, const char *call, const char *file, int line);
bool failed_with(int ret, enum sbx_code code, const char *words);

/* Whether a condition that no descriptor announces comes true in time. */
#define eventually(condition)                                  \
	({                                                     \
		uint64_t since_ = clock_now_us();              \
		bool met_;                                     \
		while (!(met_ = (condition)) && retry(since_)) \
			;                                      \
		met_;                                          \
	})
bool retry(uint64_t since_us);

/* PROGRAM is "sbxd", or "sbxd-upgrade" with other BPF programs. */
void agent_spawn(const char *program);
/* Returns whether it serves. If not, it has ended, and *SAID is what it printed. */
bool agent_await(const char **said);
void agent_start(const char *program);
/* Returns the wait status. */
int agent_end(int signal);
int agent_tear_down(void);
struct sbx_client *agent_connect(void);

#endif
