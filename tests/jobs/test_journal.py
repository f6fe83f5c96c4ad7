import itertools
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from job_contract import marked, runs_in

import farm
from farm.jobs.fingerprint import fingerprint
from farm.jobs.journal import MARK


@pytest.fixture
def resumed(tmp_path):
    def task(number):
        marked(tmp_path, number)
        return number * number

    return partial(farm.map, task, resume=tmp_path / "journal", schedule="dynamic", workers=1)


def test_a_journal_cut_anywhere_resumes(resumed, tmp_path):
    resumed(range(2))
    whole = (journal := tmp_path / "journal").read_bytes()
    for length in (0, 5, 40, *(whole.rindex(MARK) + n for n in (-1, 0, 2, 20, 36)), len(whole)):
        journal.write_bytes(whole[:length])
        (tmp_path / "runs").write_text("")
        assert resumed(range(2)) == [0, 1]
        kept = (length >= whole.rindex(MARK)) + (length == len(whole))
        assert (runs_in(tmp_path), journal.read_bytes()) == ([0, 1][kept:], whole)


def test_damage_costs_only_its_own_record(resumed, tmp_path):
    resumed(range(5))
    parts = (journal := tmp_path / "journal").read_bytes().split(MARK)
    parts[3] = bytes(len(parts[3]))
    journal.write_bytes(MARK.join(parts))
    assert resumed(range(5)) == resumed(range(5)) == [0, 1, 4, 9, 16]
    assert runs_in(tmp_path) == [0, 1, 2, 2, 3, 4]


@pytest.mark.parametrize("items", [[0, 1, 3], [0, 1], [0, 1, 2, 3], [2, 1, 0]])
def test_a_journal_of_other_items_is_refused_and_kept(resumed, tmp_path, items):
    resumed(range(3))
    before = (tmp_path / "journal").read_bytes()
    with pytest.raises(farm.InputError, match="journal of other items"):
        resumed(items)
    assert (runs_in(tmp_path), (tmp_path / "journal").read_bytes()) == ([0, 1, 2], before)


def test_results_of_another_function_are_kept_and_pointed_out(tmp_path, capsys):
    for base, is_other in ((2, False), (2, False), (3, True)):
        assert farm.map(partial(pow, base), [1, 2], resume=tmp_path / "journal") == [2, 4]
        assert ("another function" in capsys.readouterr().err) == is_other


@pytest.mark.parametrize("content", ["my notes", "a,b\n1,2\n"])
def test_another_file_is_refused_and_kept(resumed, tmp_path, content):
    (tmp_path / "journal").write_text(content)
    with pytest.raises(farm.InputError, match="not a journal"):
        resumed(range(3))
    assert (tmp_path / "journal").read_text() == content


def test_an_endless_job_resumes_and_holds_its_journal(tmp_path):
    endless = partial(farm.imap, resume=tmp_path / "journal")
    first = endless(str, itertools.count())
    assert list(itertools.islice(first, 100)) == list(map(str, range(100)))
    with pytest.raises(farm.InputError, match="in use"):
        next(endless(str, itertools.count()))
    first.close()
    again = list(itertools.islice(endless(float, itertools.count()), 100_000))
    assert again[:100] == list(map(str, range(100)))
    assert list(map(int, again)) == list(range(100_000))


def test_fingerprints_follow_values_and_not_identity_or_hash_seeds():
    word, loop = "spam" * 9, []
    loop.append(loop)
    assert fingerprint((word, word)) == fingerprint((word, "".join(word)))
    items = [1, 1.0, "1", (1,), [1], {1}, np.ones(2), np.ones(3), Path("a"), loop, abs, int]
    assert len(set(map(fingerprint, items))) == len(items)
    code = "from farm.jobs.fingerprint import *; print(fingerprint([set('abcdef')]).hex())"
    other = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True
    )
    assert other.strip() == fingerprint([set("abcdef")]).hex()
