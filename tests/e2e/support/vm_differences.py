# SPDX-License-Identifier: MIT
"""Which end-to-end tests also run with each sandbox a VM. docs/vm.md explains the differences."""

FILES = (
    "agent/test_sandboxes.py",
    "files/test_files.py",
    "files/test_fs.py",
    "git/test_git.py",
    "network/test_proxy.py",
    "run/test_ask.py",
    "run/test_descriptors.py",
    "run/test_process.py",
    "run/test_run.py",
    "tools/test_code.py",
    "tools/test_host_tools.py",
    "workspaces/test_snapshots.py",
)

# The tests in those files that are left out, by the reason.
DIFFERENCES = {
    "stdio is a pipe of the guest": [
        "test_redirected_files_reopen_with_no_more_access_than_they_have",
    ],
    "a FIFO works within the guest only": [
        "test_ctrl_c_ends_a_pipeline_and_a_resize_arrives",
        "test_a_sandbox_can_neither_answer_nor_flood",
    ],
    "there are no extended attributes": ["test_only_write_grants_can_be_changed"],
    "exec rules are refused": ["test_they_work_under_an_exec_allow_list_until_shutdown"],
    "the host's network is refused": ["test_a_call_is_served_or_refused_and_reported[host]"],
    "what the guest refuses by itself is not reported": [
        "test_what_is_never_asked_about",
        "test_tools_belong_to_one_command_of_a_created_sandbox",
    ],
    "a command can hold up its own VM": ["test_a_hostile_caller_holds_nothing_up"],
    "`ps` counts the host's processes": [
        "test_a_server_lives_on_while_a_timeout_kills_a_setsid_child",
    ],
    "it expects the name of the isolation, or of a policy without flags": [
        "test_report_has_every_field",
        "test_create_exec_ps_destroy",
        "test_pool_warm_status_drain",
        "test_new_rules_end_the_answers",
    ],
    "a snapshot has memory, and running processes": [
        "test_a_workspace_in_tmp_stays_out_of_the_temporary_folders",
        "test_the_quota_refuses_a_snapshot_and_thaws_the_sandbox",
        "test_the_sandbox_is_frozen_meanwhile_and_then_goes_on",
        "test_snapshots_outlast_the_agent_and_keep_their_policy",
    ],
    "emulation is too slow for it": [
        "test_no_job_survives_a_sigkill_during_the_start",
        "test_a_snippet_has_a_result_and_a_timeout",
    ],
}


def applies(item):
    left_out = any({item.name, item.originalname} & set(names) for names in DIFFERENCES.values())
    return item.nodeid.startswith(FILES) and not left_out
