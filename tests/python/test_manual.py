"""The Python of each page of the manual runs as it is printed."""

import re
from pathlib import Path

import pytest

# Each page, with a file that its examples write.
PAGES = {
    "library": "tuned/adapter_model.safetensors",
    "jobs": "three-steps/adapter_model.safetensors",
    "graphs": None,
    "pytorch": "resnet18.json.gz",
}


@pytest.mark.parametrize("name", PAGES)
def test_the_page_runs(name, files, capsys):
    page = (Path(__file__).parents[2] / f"docs/{name}.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (files / "resnet18.json.gz").unlink()
    names = {}
    for block in blocks:
        exec(block, names)
        printed = capsys.readouterr().out
        for promised in re.findall(r"print\(.*\)  # (.*)", block):
            assert promised in printed.splitlines()
    assert blocks and (PAGES[name] is None or (files / PAGES[name]).exists())
