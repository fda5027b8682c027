/* SPDX-License-Identifier: MIT */
/* The parts of comparing a layer with the real folder. */
#ifndef SBX_WORKSPACE_OVERLAY_CHANGES_SCAN_H
#define SBX_WORKSPACE_OVERLAY_CHANGES_SCAN_H

#include "workspace/overlay/journal.h"

#define CONFLICT_CHANGED "changed outside"
#define CONFLICT_CREATED "created outside"
#define CONFLICT_DELETED "deleted outside"
#define CONFLICT_OPEN "open for writing outside"
#define CONFLICT_TORN "a crash may have torn it"
#define CONFLICT_FOLDER_DELETED "its folder was deleted outside"
#define CONFLICT_FOLDER_REPLACED "its folder was replaced outside"

/* Returns the layer's upper folder as O_PATH. */
int changes_open_upper(int layer_fd, struct sbx_error *err);
/* Like changes_list(). Adds to AGREED the records that hold before any change is applied. */
int changes_scan(const struct overlay_folders *folders, struct changes *out, struct records *agreed,
		 struct sbx_error *err);

/* Whether overlayfs gave the entry the attribute OVERLAY_ATTRIBUTE + MARK. */
bool changes_has_mark(int dir_fd, const char *name, const char *mark);
/* 1 if two files or links of one type and size have the same content, 0 if not, or -errno. */
int changes_same_content(int upper_fd, int base_fd, const char *name, mode_t type);
const char *changes_name_conflict(const struct stamp *was, const struct stamp *now);

#endif
