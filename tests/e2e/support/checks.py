# SPDX-License-Identifier: MIT
"""Assertions on results."""


def assert_answers(outcome, expected):
    """EXPECTED maps a probe's calls to an answer, or to a tuple of possible ones."""
    wrong = [
        f"{call}: {outcome.answers.get(call)}, not {wanted}"
        for call, wanted in expected.items()
        if outcome.answers.get(call) not in (wanted if isinstance(wanted, tuple) else (wanted,))
    ]
    assert not wrong, "\n".join(wrong)


def assert_all_work(answers):
    assert {call: answer for call, answer in answers.items() if answer != "ok"} == {}


def assert_reported(outcome, *denials):
    """The result has each (op, target[, rule])."""
    result = outcome.result
    seen = [(denial["op"], denial["target"], denial["rule"]) for denial in result["denials"]]
    for denial in denials:
        wanted = tuple(map(str, denial))
        assert wanted in [entry[: len(wanted)] for entry in seen], f"{wanted} is not in {seen}"


def assert_reported_by_bpf(outcome, *denials):
    """For what landlock refuses in silence: addresses, and by default a preset's reads."""
    if outcome.result["enforcer"] == "bpf":
        assert_reported(outcome, *denials)


def assert_refused(client, policy, *words, flags=(), **options):
    """The run exits 125 with WORDS in its message, and its command never starts."""
    marker = client.workspace / "marker"
    outcome = client.run(f"echo ran; : >'{marker}'", policy, flags, **options)
    outcome.failed(125, "sbxctl: ", *words)
    assert outcome.out == "" and not marker.exists()
    return outcome


def is_unenforced(outcome, rule):
    return any(rule in text for text in outcome.result["unenforced"])


def assert_confined(client, expected, policy=None, flags=(), **options):
    """Probes in a sandbox, then shows that each call which failed there works outside."""
    outcome = client.probe(expected, policy, flags, **options)
    assert_answers(outcome, expected)
    failed = [call for call, answer in outcome.answers.items() if answer.startswith("E")]
    assert_all_work(client.probe_unconfined(failed))
    return outcome
