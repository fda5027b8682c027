/* SPDX-License-Identifier: MIT */
/* Each part finds a running agent without sandboxes, and leaves one. docs/stress.md lists them. */
#ifndef STRESS_PARTS_H
#define STRESS_PARTS_H

#include "../support/census.h"
#include "../support/probe.h"

void part_kills(unsigned int count);
void part_private(unsigned int count);
void part_victims(unsigned int count);
void part_flips(unsigned int count);
void part_flood(unsigned int count);
void part_jobs(unsigned int count);
void part_crowd(unsigned int count);
void part_maps(unsigned int count);
void part_descriptors(unsigned int count);
void part_disk(unsigned int count);

/*
 * Starts a client that runs jobs and changes the loaded policy NAME, whatever errors it meets. If
 * one of its commands reads the secret, the workspace gets a file named "leaked".
 */
pid_t churn_start(const char *name, unsigned int seed);
/* Waits until one more command has run. */
void churn_await(void);
void churn_end(pid_t pid);
/* Reports whether any of them has leaked. */
void churn_check(void);

#endif
