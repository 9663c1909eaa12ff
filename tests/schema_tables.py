"""Fill in the table below each `<!-- config docs KIND ID -->` in the docs."""

import re

from click.testing import CliRunner

from agentcompass.cli import main
from tests.fixtures import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
TABLE = re.compile(r"<!-- (config docs \S+ \S+) -->\n(?:\|.*\n)*")


def with_fresh_tables(text):
    def table(match):
        words = [*match[1].split(), "--markdown"]
        return f"<!-- {match[1]} -->\n{CliRunner().invoke(main, words).output}"

    return TABLE.sub(table, text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_fresh_tables(page.read_text()))
