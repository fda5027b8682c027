/* SPDX-License-Identifier: MIT */
/* Each puts one feature to real use, for `doctor`, and fails with what went wrong. */
#ifndef SBX_LIB_TRIALS_H
#define SBX_LIB_TRIALS_H

#include "lib/client.h"

/* Runs a command in a sandbox. */
int trial_sandbox(struct sbx_client *client, struct sbx_error *err);
/* The same, under limits on memory, processes and CPU time. */
int trial_vm(struct sbx_client *client, struct sbx_error *err);
int trial_limits(struct sbx_client *client, struct sbx_error *err);
/* Has a glob deny an absent name, and expects the report. */
int trial_supervisor(struct sbx_client *client, struct sbx_error *err);
/* Reaches a server on the host's loopback, as clients with and without proxy settings do. */
int trial_network(struct sbx_client *client, struct sbx_error *err);
/* Runs a WebAssembly module. */
int trial_module(struct sbx_client *client, struct sbx_error *err);
/* Has Landlock deny a child something. */
int trial_landlock(struct sbx_error *err);
/* Has a child make a user namespace, and use a capability in it. */
int trial_user_namespace(struct sbx_error *err);

#endif
