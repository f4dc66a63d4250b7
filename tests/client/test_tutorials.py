"""Runs the code of each family's tutorial, in order, as a reader would."""

import re
import shlex
from pathlib import Path

import pytest

from stanward_core.families.registry import FAMILIES

TUTORIALS = Path(__file__).parents[2] / "docs" / "tutorials"


@pytest.mark.parametrize("family", FAMILIES)
def test_tutorial(family, stanward):
    text = (TUTORIALS / f"{family}.md").read_text()
    names = {}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            done = stanward(*arguments)
            assert (program, done.code) == ("stanward", 0), done.err
    assert names["fit"].converged
    pictures = set(re.findall(r"\w+\.png", text))
    assert {"forecast.png", "forecast_by_command.png"} <= pictures
    assert all(Path(picture).read_bytes().startswith(b"\x89PNG") for picture in pictures)
