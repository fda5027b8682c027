/* SPDX-License-Identifier: MIT */
/* Groups of tests. They share agents, since one takes seconds to start in a guest.
 */
#ifndef SBX_TESTS_LIBRARY_AREAS_H
#define SBX_TESTS_LIBRARY_AREAS_H

#include "../support/status.h"

/* The small pool that libsbx.c sets up. */
#define MAX_IDLE 2
#define MAX_WORKERS 4
#define MAX_QUEUE 6
#define MAX_USES 4

extern const struct area config_area, reaping_area, workers_area, buckets_area, users_area,
	reset_area, queue_area, shutdown_area, full_shutdown_area;
extern const struct area commands_area, output_area, large_output_area, created_area, jobs_area,
	many_jobs_area, terminals_area, interface_area, threads_area, tools_area, policies_area;

#endif
