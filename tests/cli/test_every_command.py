"""What all commands share: the rule for outputs, and the layout of their help."""

import os
from pathlib import Path

import pytest
from pictures import photo, save

from farm.cli.main import COMMANDS
from farm.files import Outputs

SIMULATE = "simulate --topology in.toml --tasks 4 --task-time 1s --workers 2"
RUN = "run in.png --backend local --batches 2 --batch-size 300 --colors 8 --no-baseline"
EACH = "each in.txt"
# Each command line, the input that it reads, and the suffix of the output that ends it.
WRITERS = [
    *((f"{SIMULATE} --{flag}", "in.toml", "") for flag in ("csv", "trace", "report")),
    *((f"{RUN} --{flag}", "in.png", ".png") for flag in ("output", "trace", "save-workload")),
    *((f"{EACH} --{flag}", "in.txt", "") for flag in ("joblog", "save-workload", "report")),
    *(("video in.gif -o", "in.gif", suffix) for suffix in (".gif", ".apng")),
    *((f"video in.gif -o o/ --{flag}", "in.gif", ".png") for flag in ("csv", "plot")),
    ("quantize in.png -o o/ --save-palette", "in.png", ".gpl"),
]


@pytest.mark.parametrize(("line", "source", "suffix"), WRITERS)
def test_the_rule_for_outputs(cli, monkeypatch, line, source, suffix):
    save(Path("in.png"), photo())
    save(Path("in.gif"), photo())
    Path("in.txt").write_text("true\ntrue\n")
    Path("in.toml").write_bytes(
        (Path(__file__).parents[2] / "topology_configs/ideal.toml").read_bytes()
    )
    Path(source).chmod(0o600)
    words, output, before = line.split(), Path(f"out{suffix}"), Path(source).read_bytes()

    output.symlink_to(source)
    assert (cli(*words, output, "--force").returncode, output.read_bytes()) == (2, before)
    output.unlink()

    def add_and_appear(self, path, *arguments, **options):
        declared = add(self, path, *arguments, **options)
        if path == output:
            output.write_text("mine")
        return declared

    add = Outputs.add
    monkeypatch.setattr(Outputs, "add", add_and_appear)
    assert (cli(*words, output).returncode, output.read_text()) == (2, "mine")

    assert cli(*words, output, "--force").returncode == 0
    assert (output.read_bytes() != b"mine", output.stat().st_mode & 0o777) == (True, 0o600)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(cli, name):
    examples = cli(name, "-h").stdout.partition("\nExample")[2].partition("\n\n")[0]
    assert f"farm {name}" in examples


def test_help_shows_ranges_and_defaults_in_words_and_rare_flags_last(cli):
    page = " ".join(cli("quantize", "-h").stdout.split())
    assert "--colors N Maximum number of colours. [2 to 256; default: 256]" in page
    assert "--format png|gif" in page
    assert "--seed N" in page.partition("Rarely needed:")[2]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("quantise", "Did you mean 'quantize'?"),
        ("quantize a.png --colors 1", "--colors"),
        ("quantize a.png --min-psnr nan", "--min-psnr"),
        ("video a.gif", "--output"),
        ("submit --dry-run --scheduler slurm -- run --merge all", "--merge"),
    ],
)
def test_a_usage_error_is_one_line(cli, line, cause):
    done = cli(*line.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_file_names_may_hold_any_bytes(launch, tmp_path):
    name = os.fsdecode(b"caf\xe9 \xff")
    (tmp_path / name).write_text("true\n")
    assert launch("each", name, "--joblog", f"{name}.log").returncode == 0
    assert (tmp_path / f"{name}.log").is_file()
