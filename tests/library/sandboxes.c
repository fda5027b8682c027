// SPDX-License-Identifier: MIT
/* Long-lived sandboxes, their commands, and what libsbx promises to the program around it. */
#include "areas/areas.h"

int main(int argc, char **argv)
{
	static const struct area *const areas[] = {
		&created_area,	 &commands_area,  &output_area,	 &jobs_area,
		&terminals_area, &interface_area, &threads_area,
	};
	int failed = 0;

	fixture_init(argv);
	agent_start("");
	for (size_t i = 0; i < ARRAY_SIZE(areas); i++)
		failed += area_run(areas[i]);
	/* It depends on no kernel, and an emulated guest takes long to move so many bytes. */
	if (!in_guest())
		failed += area_run(&large_output_area);
	return agent_stop() || failed;
}
