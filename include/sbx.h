/* SPDX-License-Identifier: MIT */
#ifndef SBX_H
#define SBX_H

enum sbx_code {
	SBX_OK,
	SBX_ERR_INVALID,       /* a bad argument or policy */
	SBX_ERR_POLICY_DENIED, /* the sandbox's policy refused it */
	SBX_ERR_IO,
	SBX_ERR_PROTOCOL,
	SBX_ERR_TIMEOUT,
	SBX_ERR_LIMIT,
	SBX_ERR_UNIMPLEMENTED,
	SBX_ERR_INTERNAL,
	SBX_ERR_NOT_FOUND,
	SBX_ERR_FORBIDDEN,     /* the agent does not serve this caller */
	SBX_ERR_UNAVAILABLE,   /* the agent or the sandbox is gone */
	SBX_ERR_UNENFORCEABLE, /* this host cannot hold the policy */
};

struct sbx_error {
	enum sbx_code code;
	char message[1024];
	char hint[512];
};

#endif
