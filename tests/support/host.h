/* SPDX-License-Identifier: MIT */
/* Where scripts/test runs a suite, and the suite's child processes. Whatever fails bails out. */
#ifndef SBX_TESTS_HOST_H
#define SBX_TESTS_HOST_H

#include <sys/types.h>

#include "tap.h"

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

bool in_guest(void);
const char *enforcer_under_test(void);
bool under_bpf(void);
const char *build_folder(void);

/* A child that gets SIGNAL when this process ends. */
pid_t fork_bound(int signal);
/* Runs the path ARGV[0] in such a child, with FD as its stderr unless that is -1. */
pid_t spawn_bound(int signal, int fd, const char *const *argv);
/* Returns the wait status. */
int await_exit(pid_t pid);

/* Formats a string that the caller frees. */
char *format_text(const char *format, ...) printf_like(1, 2);

#endif
