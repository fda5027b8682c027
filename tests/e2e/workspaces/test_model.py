# SPDX-License-Identifier: MIT
"""Seeded interleavings of changes, applies, snapshots, restores, forks and kills, against a model.

Each write appends a line of its own. The invariant: every line is in the real folder or in a
sandbox that has a conflict, unless someone who could see it removed it, or a restore dropped it.
"""
import json
import os
import random
import select
import signal

import pytest

from support.workspaces import Work

pytestmark = pytest.mark.native

SEEDS = int(os.environ.get("SBX_TEST_SEEDS", 12))
STEPS = 60
NAMES = ["a", "b", "c", "d/a", "d/b", "e/a"]
# Each prints what it destroys. A sandbox's own view decides that, as it would for a person.
EDITS = [
    "mkdir -p $(dirname {0}); echo {line} >>{0}",
    "mkdir -p $(dirname {0}); echo {line} >>{0}",
    "mkdir -p $(dirname {0}); (cat {0} 2>&-; echo {line}) >t; mv t {0}",
    "cat {0}; rm -f {0}",
    "[ {0} != {1} ] && [ -f {0} ] && mkdir -p $(dirname {1}) && (cat {1}; mv {0} {1})",
    "cat d/a d/b; rm -rf d",
    "[ -d d ] && [ ! -e e ] && mv d e",
]
SHOW = "cat a b c d/a d/b e/a e/b 2>&-; :"


class Model:
    def __init__(self, work, seed):
        self.work, self.random = work, random.Random(seed)
        self.count = 0
        self.written, self.destroyed, self.dropped = set(), set(), set()
        self.own = {}  # by sandbox: the lines that it wrote, and has not applied
        self.removed = {}  # by sandbox: the lines that its next apply may destroy
        self.snapshots = []
        self.counts = dict.fromkeys(("applied", "conflict", "killed", "restored"), 0)
        for name in NAMES[:-1]:
            work.client.write(name, self.line() + "\n")
        self.add(work.create(), set(), set())

    def add(self, sandbox, own, removed):
        self.own[sandbox], self.removed[sandbox] = set(own), set(removed)

    def line(self):
        self.count += 1
        self.written.add(f"line{self.count}")
        return f"line{self.count}"

    def script(self):
        edit = self.random.choice(EDITS)
        line = self.line() if "{line}" in edit else None
        return edit.format(*self.random.choices(NAMES, k=2), line=line) + "; :", line

    def real(self):
        return set(self.work.client.unconfined(SHOW).ok().split())

    def assert_holds_its_own(self, sandbox):
        patch = self.work.ctl("diff", sandbox, "--patch").ok().splitlines()
        held = {line[1:] for line in patch if line[0] == "+"} | self.real() | self.destroyed
        assert self.own[sandbox] - self.removed[sandbox] <= held

    def edit_outside(self, _):
        self.destroyed |= set(self.work.client.unconfined(self.script()[0]).ok().split())

    def edit_inside(self, sandbox):
        script, line = self.script()
        outcome = self.work.ctl("exec", sandbox, "--", "sh", "-c", script)
        self.removed[sandbox] |= set(outcome.ok().split())
        # The kernel may refuse a write below a folder that has vanished from under the overlay.
        if line and outcome.err:
            self.written.remove(line)
        elif line:
            self.own[sandbox].add(line)

    def maybe_killed(self, *args):
        process = self.work.client.start_ctl(*args)
        if self.random.random() < 0.4:
            select.select([process.popen.stdout], [], [], self.random.random() * 0.02)
            process.signal(signal.SIGKILL)
        outcome = process.finish()
        self.counts["killed"] += outcome.status < 0
        return outcome

    def apply(self, sandbox):
        before = self.real()
        outcome = self.maybe_killed("apply", sandbox)
        left = self.work.json("diff", sandbox)
        if left:
            assert self.real() == before and outcome.status
            assert outcome.status < 0 or any(change["conflict"] for change in left)
            self.counts["conflict"] += outcome.status > 0
            if outcome.status > 0 and self.random.random() < 0.7:
                self.discard(sandbox)
            return
        self.counts["applied"] += 1
        after = self.real()
        assert before - after <= self.removed[sandbox]
        assert self.own[sandbox] - self.removed[sandbox] <= after | self.destroyed
        self.destroyed |= (before | self.own[sandbox]) - after
        self.dropped -= after
        self.own[sandbox] = set()

    def snapshot(self, sandbox):
        self.work.exec(sandbox, f"echo {self.count} | tee /tmp/a /var/tmp/a >/dev/shm/a")
        outcome = self.maybe_killed("snapshot", sandbox)
        if not outcome.status:
            state = set(self.own[sandbox]), set(self.removed[sandbox])
            self.snapshots.append((outcome.out.strip(), str(self.count), *state))

    def restore(self, sandbox):
        if not self.snapshots:
            return
        name, mark, own, removed = self.random.choice(self.snapshots)
        self.work.exec(sandbox, "echo later | tee /tmp/a /var/tmp/a >/dev/shm/a")
        outcome = self.maybe_killed("restore", sandbox, name)
        marks = self.work.exec(sandbox, "cat /tmp/a /var/tmp/a /dev/shm/a").split()
        assert marks in (["later"] * 3, [mark] * 3)
        assert outcome.status < 0 or (marks[0] == mark) == (outcome.status == 0)
        assert outcome.status <= 0 or "was applied after the snapshot" in outcome.err
        if marks[0] == mark:
            self.counts["restored"] += 1
            self.dropped |= self.own[sandbox] - own
            self.add(sandbox, own, removed)

    def fork(self, sandbox):
        if len(self.own) > 2:
            return self.discard(sandbox)
        self.maybe_killed("fork", sandbox)
        for fork in self.running() - set(self.own):
            assert self.work.diff(fork) == self.work.diff(sandbox)
            self.add(fork, self.own[sandbox], self.removed[sandbox])

    def running(self):
        listed = {item["sandbox"] for item in json.loads(self.work.ctl("ps", "--json").ok())}
        return {it for it, state in self.work.states().items() if state == "running"} & listed

    def discard(self, sandbox):
        self.assert_holds_its_own(sandbox)
        self.work.ctl("discard", sandbox).ok()
        self.dropped |= self.own.pop(sandbox)
        if not self.own:
            self.add(self.work.create(), set(), set())

    def step(self):
        actions = [self.edit_inside] * 6 + [self.edit_outside] * 2 + [self.apply] * 3
        action = self.random.choice([*actions, self.snapshot, self.restore, self.fork])
        action(self.random.choice(list(self.own)))
        pending = self.dropped.union(*self.own.values())
        assert self.written - self.destroyed - pending <= self.real()

    def finish(self):
        for sandbox in self.own:
            self.assert_holds_its_own(sandbox)
        assert not list(self.work.client.workspace.rglob(".sbx-*"))


def test_nothing_that_was_written_is_lost(new_client, new_agent, closing):
    agent = new_agent().start()
    totals = {}
    for seed in range(SEEDS):
        print("seed", seed)
        model = Model(closing(Work(new_client(agent))), seed)
        for _ in range(STEPS):
            model.step()
        model.finish()
        totals = {kind: totals.get(kind, 0) + count for kind, count in model.counts.items()}
    assert min(totals.values()) >= SEEDS // 2, totals
