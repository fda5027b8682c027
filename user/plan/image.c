// SPDX-License-Identifier: MIT
#include "plan/image.h"

#include "base/path.h"
#include "policy/implied/image_store.h"

void plan_add_image(struct plan *plan)
{
	const struct policy_root *root = plan->policy->root;
	auto_free char *spill = NULL;

	if (!root)
		return;
	/* Without the step, a worker would refuse to start. */
	plan->header.flags |= SPEC_IMAGE;
	if (!*root->id)
		return;
	spill = path_join(root->store, IMAGES_SPILL);
	plan->failed |= !spill;
	spec_add_step(&plan->steps,
		      &(struct step){ STEP_IMAGE, 0, 0, root->status.device, root->status.inode },
		      root->folder);
	spec_add_step(&plan->steps, &(struct step){ STEP_SPILL }, spill ?: "/");
	for_each_host_path(path, root) {
		struct view_stat st = { 0 };

		view_lstat(plan->policy->view, path, &st);
		spec_add_step(&plan->steps,
			      &(struct step){ STEP_HOST, st.type == S_IFDIR ? 0 : HOST_FILE, 0,
					      st.device, st.inode },
			      path);
	}
}
