"""A rotating sample of the mutation tests. `python -m tests.mutations` runs them all."""

import hashlib
import random
import subprocess
import sys
from pathlib import Path

import pytest
from tests.mutations import GATEWARE, MUTATIONS, ROOT, run_mutation

SAMPLE_SIZE = 3


def read_revision():
    """The commit's hash or, outside a git checkout, a digest of the gateware."""
    if (ROOT / ".git").exists():
        git = subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True)
        if git.returncode == 0:
            return git.stdout
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(GATEWARE.rglob("*.py"))))).digest()


def sample_mutations(revision):
    return random.Random(revision).sample(MUTATIONS, SAMPLE_SIZE)


@pytest.mark.parametrize("mutation", sample_mutations(read_revision()), ids=lambda each: each.name)
def test_a_sampled_mutant_is_killed(mutation):
    assert run_mutation(mutation) is not None


def test_successive_revisions_reach_every_mutation():
    sampled = {each for revision in range(300) for each in sample_mutations(revision)}
    assert sampled == set(MUTATIONS)


def test_every_mutation_applies_once():
    for mutation in MUTATIONS:
        assert (GATEWARE / mutation.file).read_text().count(mutation.original) == 1, mutation.name


def test_every_mutation_names_an_existing_bench():
    benches = sorted({f"tests/hw/{mutation.bench}" for mutation in MUTATIONS})
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", *benches]
    collection = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert collection.returncode == 0, collection.stdout + collection.stderr
