/* SPDX-License-Identifier: MIT */
/*
 * A real overlay in a fixture's folder: "w" is the real folder, "layer" its layer, and "view" what
 * a sandbox would see. The tests run as an ordinary user of a user namespace, so modes count.
 */
#ifndef SBX_TESTS_LAYER_H
#define SBX_TESTS_LAYER_H

#include "fixture.h"
#include "workspace/overlay/apply.h"

/* For cmocka's group. */
int layer_enter_namespace(void **state);
int layer_setup(void **state);
int layer_teardown(void **state);
#define layer_test(name) cmocka_unit_test_setup_teardown(name, layer_setup, layer_teardown)

void mount_tmpfs(const char *path, const char *options);
void unmount(const char *path);
void remove_tree(const char *name);
void copy_tree(const char *from, const char *to);
/* Names, types, modes and content, for the caller to free. */
char *describe_tree(const char *path);
void assert_same_trees(const char *left, const char *right);

/* Makes the layer NAME over "w", and mounts it on VIEW unless that is NULL. */
void layer_start(const char *name, const char *view);
void layer_mount(const char *name, const char *view);
struct overlay_folders layer_open(const char *name);
void layer_close(struct overlay_folders *folders);
#define auto_layer auto_cleanup(layer_close)

int try_apply(struct fixture *f, const char *name);
#define assert_applies(f, name) assert_string_equal(try_apply(f, name) ? (f)->err.message : "", "")
/* EXPECTED is like "added a; modified b (changed outside); ". */
void assert_changes(const char *name, const char *expected);

#endif
