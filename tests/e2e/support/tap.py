# SPDX-License-Identifier: MIT
"""A pytest plugin that prints TAP: a plan, one result a test, and diagnostics for failures."""
import pytest


class Tap:
    def __init__(self, config):
        self.config = config
        self.number = 0
        self.reports = []

    def write(self, line):
        writer = self.config.get_terminal_writer()
        writer.line(line.encode("utf-8", "backslashreplace").decode())
        writer.flush()

    def comment(self, text):
        for line in text.splitlines():
            self.write(f"# {line}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report):
        return report.outcome, "", ""

    def pytest_collectreport(self, report):
        if not report.passed:
            self.comment(report.longreprtext)
            self.write(f"Bail out! cannot collect {report.nodeid}")

    def pytest_collection_finish(self, session):
        self.write(f"1..{len(session.items)}")

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)

    def pytest_runtest_logfinish(self, nodeid):
        reports, self.reports = self.reports, []
        # A skip counts as a failure.
        failed = [report for report in reports if not report.passed]
        seconds = sum(report.duration for report in reports)
        name = nodeid.replace("#", "\\#")
        self.number += 1
        self.write(f"{'not ok' if failed else 'ok'} {self.number} - {name} ({seconds:.2f} s)")
        if failed:
            self.comment(reports[-1].capstdout)
        for report in failed:
            self.comment(report.longreprtext)
