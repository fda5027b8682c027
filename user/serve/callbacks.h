/* SPDX-License-Identifier: MIT */
/* libsbx's callbacks, as requests to the client. Their context is a struct setup. */
#ifndef SBX_SERVE_CALLBACKS_H
#define SBX_SERVE_CALLBACKS_H

#include "serve/peer.h"

sbx_tool_fn callback_tool;
sbx_ask_fn callback_question;

/* SBX_ANSWER_NONE for NULL, and for a word that is no answer. */
enum sbx_answer answer_parse(const char *word);

#endif
