/* SPDX-License-Identifier: MIT */
#ifndef SBX_CLI_AUTHOR_H
#define SBX_CLI_AUTHOR_H

#include "cli/cli.h"

int author_import(struct cli *cli);
int author_learn(struct cli *cli);
int author_suggest(struct cli *cli);

#endif
