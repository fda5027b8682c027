// SPDX-License-Identifier: MIT
/* The warm pool and long-lived sandboxes, through libsbx. An argument selects tests by a pattern.
 */
#include "areas/areas.h"

static int test_with_small_pool(void)
{
	static const struct area *const areas[] = {
		&workers_area,	 &buckets_area,	  &reset_area,	 &queue_area,
		&created_area,	 &commands_area,  &output_area,	 &jobs_area,
		&terminals_area, &interface_area, &threads_area,
	};
	char settings[200];
	int failed = 0;

	snprintf(settings, sizeof(settings),
		 "\"max_idle\": %d, \"max_workers\": %d, \"max_queue\": %d, \"max_uses\": %d, "
		 "\"health_timeout\": \"%s\"",
		 MAX_IDLE, MAX_WORKERS, MAX_QUEUE, MAX_USES, in_guest() ? "2s" : "1s");
	configure_pool(settings);
	agent_start(&agent);
	for (size_t i = 0; i < ARRAY_SIZE(areas); i++)
		failed += area_run(areas[i]);
	if (!geteuid())
		failed += area_run(&users_area);
	/* These depend on no enforcer, and an emulated guest takes long to reach such limits. */
	if (!in_guest())
		failed += area_run(&large_output_area) + area_run(&many_jobs_area) +
			  area_run(&tools_area);
	/* The end-to-end tests make these calls in guests, through sbxctl. */
	if (!in_guest())
		failed += area_run(&policies_area);
	failed += area_run(&shutdown_area);
	return stop_agent() || failed;
}

static int test_with_warm_minimum(void)
{
	char settings[200];
	int failed;

	snprintf(settings, sizeof(settings),
		 "\"max_workers\": %d, \"min_warm\": 1, \"idle_time\": \"100ms\"", MAX_WORKERS);
	configure_pool(settings);
	agent_start(&agent);
	failed = area_run(&reaping_area);
	failed += area_run(&full_shutdown_area);
	return stop_agent() || failed;
}

int main(int argc, char **argv)
{
	int failed;

	fixture_init(argv);
	failed = area_run(&config_area);
	failed += test_with_small_pool();
	failed += test_with_warm_minimum();
	return failed > 0;
}
