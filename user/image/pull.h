/* SPDX-License-Identifier: MIT */
#ifndef SBX_IMAGE_PULL_H
#define SBX_IMAGE_PULL_H

#include "policy/root.h"

struct pull {
	const char *name;	/* complete */
	bool asked;		/* by the user. Otherwise a policy needs it, and any copy will do */
	int progress_fd;	/* 0 for none */
	char id[IMAGE_ID_SIZE]; /* set on success */
};

/* Fetches and unpacks the image, and gives it the name. A failure changes no name and no image. */
int image_pull(struct pull *pull, struct sbx_error *err);
/* Fails if a program that a pull needs is missing. */
int image_check_programs(struct sbx_error *err);

#endif
