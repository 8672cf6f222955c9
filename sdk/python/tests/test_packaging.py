"""The wheel installs beside the releases that it is tested with."""

import json
import os
from pathlib import Path

import pytest
import tomllib

from harness import output_of, start_python

PROJECT = Path(__file__).parents[1]
EXTRAS = list(tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["optional-dependencies"])


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    source = (
        "import os, sys, hatchling.build; os.chdir(sys.argv[1]); hatchling.build.build_wheel(sys.argv[2])"
    )
    output_of(start_python("-c", source, PROJECT, folder))
    [wheel] = folder.glob("*.whl")
    return wheel


def test_pip_resolves_every_extra_without_changing_what_is_installed(wheel):
    # With no index, pip fails unless what is installed meets every bound. All at once is the hardest case.
    options = [
        "--dry-run",
        "--no-index",
        "--isolated",
        "--quiet",
        "--disable-pip-version-check",
        "--report",
        "-",
    ]
    wanted = f"{wheel}[{','.join(EXTRAS)}]"
    # Without the SDK that is under test, which pip would take in place of the wheel.
    path = [
        each for each in os.environ["PYTHONPATH"].split(os.pathsep) if not Path(each, "watchbill").exists()
    ]
    report = json.loads(
        output_of(start_python("-m", "pip", "install", *options, wanted, PYTHONPATH=os.pathsep.join(path)))
    )
    [install] = report["install"]
    assert install["metadata"]["name"] == "watchbill"
    assert sorted(install["requested_extras"]) == sorted(install["metadata"]["provides_extra"])
