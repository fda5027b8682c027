/* SPDX-License-Identifier: MIT */
#ifndef SBX_LIB_FEED_H
#define SBX_LIB_FEED_H

#include <sbx.h>

/* For a reader that is too quick to have each line of the log parsed, and bears damaged ones. */
void feed_skip_checks(struct sbx_feed *feed);

#endif
