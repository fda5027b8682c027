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
#include "tests/support/agent.h"

/* Nothing waits this long unless it is about to fail. */
#define PATIENCE_MS 120000

struct rig {
	char scratch[128];
	struct agent agent;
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
void rig_spawn(const char *program);
void rig_start(const char *program);
struct sbx_client *rig_connect(void);

#endif
