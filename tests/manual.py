"""The code of the manual. ``python -m tests.manual [PAGE ...]`` writes its outputs anew."""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"^```python\n(?P<code>.*?)^```$(?:\n\n```(?P<kind>output|text)\n(?P<shown>.*?)^```$)?",
    re.MULTILINE | re.DOTALL,
)


def script_of(page):
    """The page's blocks, on the lines that they have in the page. A form feed ends each output."""
    text = page.read_text("utf-8")
    script = ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start("code")) - script.count("\n"))
        script += block["code"] + "print(end='\\f')\n"
    return script


def outputs_of(page):
    """What each block prints."""
    with TemporaryDirectory() as folder:
        script = Path(folder) / f"page_{page.stem}.py"
        script.write_text(script_of(page), "utf-8")
        command = [sys.executable, "-X", "utf8", script]
        done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout.split("\f")[:-1]


def refresh(page):
    outputs = iter(outputs_of(page))

    def with_output(block):
        printed = re.sub(r" +$", "", next(outputs), flags=re.MULTILINE)
        if not block["kind"]:
            return block[0]
        return f"```python\n{block['code']}```\n\n```{block['kind']}\n{printed}```"

    page.write_text(BLOCK.sub(with_output, page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    for page in map(Path, sys.argv[1:] or filter(script_of, PAGES)):
        refresh(page)
