"""The help pages, and what only a fresh process shows."""

import os
import re
import subprocess
import sys

import pytest

from mien.cli.main import app

COMMANDS = ["demo", "generate", "chat", "dial fit", "dial show", "dial sweep"]


def python(*arguments, stdout=subprocess.PIPE, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_has_help(command):
    *_, found = app.parse_commands(command.split())[1]
    arguments = [a for a in found.assemble_argument_collection(parse_docstring=True) if a.show]
    assert arguments
    assert [argument.name for argument in arguments if not argument.parameter.help] == []


@pytest.mark.parametrize("command", ["demo", "generate", "chat", "dial fit", "dial sweep"])
def test_the_main_options_come_first(run, command):
    outcome = run(f"{command} --help")
    assert outcome.code == 0
    options = re.findall(r"^\W+?(--[\w-]+)", outcome.out, re.MULTILINE)
    assert options[-7:] == [
        "--device",
        "--dtype",
        "--device-map",
        "--quantize",
        "--cuda-graphs",
        "--ray",
        "--ray-workers",
    ]
    assert "--model" in options[:7]


def test_help_and_show_load_no_torch():
    lines = [f"{command} --help" for command in ("", "dial", *COMMANDS)]
    script = (
        "import sys; from mien.cli.main import main\n"
        "assert not any([main(line.split()) for line in sys.argv[1:]])\n"
        "assert not {'torch', 'transformers'} & sys.modules.keys()"
    )
    process = python("-c", script, *lines, "dial show pirate.dial", "dial show pirate.dial --json")
    assert (process.returncode, process.stderr) == (0, "")


def test_loading_a_model_adds_nothing_to_the_one_line():
    process = python("-m", "mien", "generate", "--dial", "pirate.dial=0", "--prompt", "x " * 600)
    assert (process.returncode, process.stdout) == (1, "")
    assert re.fullmatch(r"Error: .* context .*\n", process.stderr)


def test_an_output_encoding_without_emoji(save_as):
    save_as("parrot.dial", "You are a 🦜.")
    process = python("-m", "mien", "dial", "show", "parrot.dial", PYTHONIOENCODING="ascii")
    assert (process.returncode, process.stderr) == (0, "")
    assert r"You are a \U0001f99c." in process.stdout


def test_a_reader_that_has_gone():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        process = python("-m", "mien", "dial", "show", "pirate.dial", "--json", stdout=pipe)
    assert (process.returncode, process.stderr) == (141, "")
