"""The package's public names, which load on first use."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import mien


def test_importing_mien_loads_no_torch():
    script = "import sys, mien; mien.personas(); mien.Sampling(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_name_resolves_to_what_type_checkers_see():
    declared = {
        alias.name: node.module
        for node in ast.walk(ast.parse(Path(mien.__file__).read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("mien.")
        for alias in node.names
    }
    assert {name: getattr(mien, name).__module__ for name in dir(mien)} == declared


def test_an_unknown_name():
    with pytest.raises(AttributeError, match="no attribute 'nothing'"):
        _ = mien.nothing
