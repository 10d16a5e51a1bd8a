"""The shortcut for block style may decline any text, but must never disagree with libyaml."""

import random

import pytest
import yaml

from tenon.model.documents import parse_documents
from tenon.model.documents.from_blocks import read_blocks
from tenon.model.documents.from_yaml import read_yaml

SAMPLE = """\
# Source: chart/templates/pod.yaml
kind: Pod
metadata:
  annotations:
    applied: |
      {"kind": "Pod"}

      # not a comment
      - not: a list
    message: a long line that the writer
      has folded
    quoted: "one: two
      three"
  labels: {app: web, tier: 1.10}
  managedFields:
  - fieldsV1:
      f:spec:
        .: {}
        k:{"name":"main"}: {}
  name: web-0  # the first
spec:
  containers:
    - args:
      - --port=80
      - http://host:80/a#b
      - - nested
      - 010
      image: example.com/app:1.0
      empty:
      replicas: 3
    - name: 'it''s'
---
---
kind: Node
items:
- a: true
- null
"""
PIECES = [
    *"\n\n\n   -:#'\"|>[]{}?&*!%,\t\\é",
    ": ",
    "- ",
    "\n  ",
    "\n- ",
    "\n---\n",
    "\n...\n",
    "<<: ",
    "a: b",
    " #",
]


def usual(text):
    return [value for value, _ in read_yaml(text, "in") if value is not None]


def mutated(rng, text):
    lines = text.split("\n")
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(lines))
        line, column = lines[at], rng.randint(0, len(lines[at]))
        lines[at : at + 1] = rng.choice(
            [
                [],
                [" " * rng.randint(0, 8) + line.lstrip()],
                [line, rng.choice(lines)],
                [line[:column] + rng.choice(PIECES) + line[column:]],
                [line[:column] + rng.choice(PIECES)],
                [line.replace(line.strip(), rng.choice(PIECES) + line.strip())],
            ]
        )
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "text", [pytest.param(SAMPLE, id="LF"), pytest.param(SAMPLE.replace("\n", "\r\n"), id="CRLF")]
)
def test_what_tools_write_takes_the_shortcut(text):
    assert [value for value, _ in read_blocks(text)] == usual(text)


@pytest.mark.parametrize("seed", range(3))
def test_damaged_text_is_declined_or_read_as_libyaml_reads_it(seed, rounds=1000):
    rng, taken = random.Random(seed), 0
    for _ in range(rounds):
        text = mutated(rng, SAMPLE)
        if found := read_blocks(text):
            taken += 1
            assert [value for value, _ in found] == usual(text), text
    assert 0 < taken < rounds


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("a: &x 1\nb: *x\n", id="alias"),
        pytest.param("a: [&x 1, *x]\n", id="alias within one entry"),
        pytest.param("".join(" " * n + "a:\n" for n in range(300)), id="deep blocks"),
        pytest.param("a: " + "[" * 200 + "]" * 200 + "\n", id="deep brackets"),
    ],
)
def test_text_that_has_limits_to_meet_is_declined(text):
    assert read_blocks(text) is None


@pytest.mark.parametrize("as_list", [False, True])
def test_errors_in_a_large_file_know_their_line(as_list):
    pods = [{"kind": "Pod", "metadata": {"name": f"pod-{n}"}} for n in range(3000)]
    text = "---\n" + yaml.dump_all(
        [{"kind": "List", "items": pods}] if as_list else pods, Dumper=yaml.CSafeDumper
    )
    documents = parse_documents(text, "in")
    assert [each.data for each in documents] == pods
    assert text.split("\n")[documents[2500].line_of(["metadata", "name"]) - 1].endswith("name: pod-2500")
