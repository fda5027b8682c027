# SPDX-License-Identifier: MIT
"""Reading sbxctl metrics."""
import re

LABEL = r'[a-z_]+="[^"\\\n]*"'
FAMILY = re.compile(
    r"# HELP (sbx_[a-z_]+) [^\\\n]+\n# TYPE \1 (counter|gauge)\n"
    rf"((?:\1(?:\{{{LABEL}(?:,{LABEL})*\}})? \d+\n)+)"
)


def read_metrics(client):
    """Returns the values by name with labels, having checked the format of the whole page."""
    page = client.ctl("metrics").ok()
    families = FAMILY.findall(page)
    assert families and FAMILY.sub("", page) == ""
    assert len({name for name, _, _ in families}) == len(families)
    assert all(name.endswith("_total") == (kind == "counter") for name, kind, _ in families)
    samples = [line.split() for _, _, lines in families for line in lines.splitlines()]
    assert len(dict(samples)) == len(samples)
    return {name: int(value) for name, value in samples}
