import codecs
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tenon.model.documents import limits, parse_documents
from tenon.model.documents.scalars import as_boolean, as_integer
from tenon.model.errors import InvalidInput

POD = "kind: Pod\nmetadata:\n  name: café\n"
POD_DATA = {"kind": "Pod", "metadata": {"name": "café"}}
POD_JSON = json.dumps(POD_DATA)


def data_of(content):
    return [document.data for document in parse_documents(content, "in.yaml")]


def error_of(content):
    with pytest.raises(InvalidInput) as caught:
        parse_documents(content, "in.yaml")
    return caught.value


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(POD.encode(), id="UTF-8"),
        pytest.param(codecs.BOM_UTF8 + POD.encode(), id="UTF-8 with a mark"),
        pytest.param("\ufeff" + POD, id="text with a mark"),
        pytest.param(POD.encode("utf-16"), id="UTF-16 as PowerShell writes it"),
        pytest.param(POD.encode("utf-16-le"), id="UTF-16 without a mark"),
        pytest.param(POD.encode("utf-16-be"), id="big-endian UTF-16 without a mark"),
        pytest.param(codecs.BOM_UTF16_BE + POD.encode("utf-16-be"), id="big-endian UTF-16"),
        pytest.param(POD.encode("utf-32"), id="UTF-32"),
        pytest.param(codecs.BOM_UTF32_BE + POD.encode("utf-32-be"), id="big-endian UTF-32"),
        pytest.param(POD.encode("utf-32-le"), id="UTF-32 without a mark"),
        pytest.param(("\ufeff" + POD).encode("utf-16"), id="UTF-16 converted from UTF-8 with a mark"),
        pytest.param(POD.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(f"---\n# Source: a.yaml\n---\n{POD}---\nnull\n---\n{{}}\n...\n", id="empty documents"),
        pytest.param(f"Pulled: example.com/a:1\nDigest: sha256:0f\n---\n{POD}", id="helm's pull notice"),
        pytest.param(POD_JSON, id="JSON"),
        pytest.param(POD_JSON.encode("utf-16"), id="JSON in UTF-16"),
        pytest.param(f"[{POD_JSON}, null]", id="a JSON array"),
        pytest.param("{kind: Pod, metadata: {name: café}}", id="flow YAML that looks like JSON"),
        pytest.param('{"kind": "Pod", "metadata": {"name": "café",},}', id="JSON with trailing commas"),
        pytest.param(f"{POD_JSON} # a comment\n", id="JSON with a comment"),
        pytest.param(f'{{"kind": "List", "items": [{POD_JSON}]}}', id="a List"),
        pytest.param(f"kind: List\nitems:\n- kind: List\n  items: [{POD_JSON}]", id="a List in a List"),
        pytest.param(f"kind: List\nitems:\n---\n{POD}", id="a List with no items"),
        pytest.param(POD + "  name: café\n", id="a key repeated with the same value"),
    ],
)
def test_one_object_reads_the_same_however_it_is_saved(content):
    assert data_of(content) == [POD_DATA]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(f"{POD_JSON}\n{POD_JSON}\n", id="JSON lines"),
        pytest.param(f"{POD_JSON}\n---\n{POD_JSON}\n", id="JSON between YAML separators"),
        pytest.param(f"{POD_JSON}\n---\n{POD}", id="JSON, then YAML"),
        pytest.param(f"{POD}---\n{POD_JSON}", id="YAML, then JSON"),
        pytest.param(f"\ufeff{POD}---\n\ufeff{POD}", id="files with marks, joined"),
    ],
)
def test_objects_may_follow_each_other(content):
    assert data_of(content) == [POD_DATA, POD_DATA]


def test_items_of_a_typed_list_get_its_kind():
    [document] = parse_documents('{"apiVersion": "v1", "kind": "PodList", "items": [{"spec": {}}]}', "in")
    assert (document.kind, document.data["apiVersion"]) == ("Pod", "v1")


def test_own_keys_win_over_merged_ones_and_earlier_sources_over_later():
    text = "kind: X\na: &a {p: 1, q: 1}\nb: &b {p: 2, q: 2, r: 2}\nc: {q: 3, <<: [*a, *b]}"
    assert data_of(text)[0]["c"] == {"p": 1, "q": 3, "r": 2}


def test_json_that_yaml_cannot_read_is_still_read():
    data = {"kind": "X", "note": '{"a" : "\U0001f600"}'}
    assert data_of(json.dumps(data)) == [data]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        pytest.param("3", 3, id="integer"),
        pytest.param("0.5", 0.5, id="decimal"),
        pytest.param("1.10", "1.10", id="a version keeps its zero"),
        pytest.param("010", "010", id="leading zero is not octal"),
        pytest.param("1e3", "1e3", id="a hash that looks like a float"),
        pytest.param("no", "no", id="Norway"),
        pytest.param("2026-01-01", "2026-01-01", id="date"),
        pytest.param("true", True, id="boolean"),
        pytest.param("~", None, id="null"),
        pytest.param("'3'", "3", id="quoted"),
        pytest.param("!!str 3", "3", id="tagged as text"),
    ],
)
def test_a_scalar_changes_type_only_if_nothing_is_lost(written, value):
    found = data_of(f"kind: X\nv: {written}")[0]["v"]
    assert found == value
    assert isinstance(found, type(value))


def test_fields_that_need_a_number_or_a_flag_accept_other_spellings():
    values = data_of("kind: X\nv: ['3', 3.0, 03, Yes, off]")[0]["v"]
    assert [*map(as_integer, values[:3]), *map(as_boolean, values[3:])] == [3, 3, 3, True, False]


def test_digits_that_may_be_octal_are_refused_as_a_number():
    with pytest.raises(InvalidInput, match="octal"):
        as_integer(data_of("kind: X\nv: 010")[0]["v"])


BOMB = "kind: X\na0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        pytest.param(POD + "spec: [\n", 5, "not valid YAML", id="unclosed list"),
        pytest.param(POD + 'a: "open\nb: c\n', 4, "not valid YAML", id="unclosed quote"),
        pytest.param("kind: Pod\nspec:\n\ta: b\n", 3, "not tabs", id="tab"),
        pytest.param(f"```yaml\n{POD}```\n", 1, "Markdown fence", id="copied with its fence"),
        pytest.param("apiVersion:\xa0v1\n" + POD, 2, "no-break space", id="copied from a web page"),
        pytest.param(POD + "spec: {{ .Values.spec }}\n", 4, "helm template", id="unrendered template"),
        pytest.param(POD + "  name: other\n", 4, "metadata.name: the key is given twice", id="repeated key"),
        pytest.param(POD + "kind: Node\n", 4, "`---` missing", id="missing separator"),
        pytest.param('{"kind": "A",\n"kind": "B"}', 2, "given twice", id="repeated key in JSON"),
        pytest.param('{"kind": "\\ud83d\\ude00", "kind": "B"}', 0, "given twice", id="the same, with emoji"),
        pytest.param('{"kind": "A",\n"b": [1 2}', 2, "not valid JSON", id="broken JSON"),
        pytest.param(f'{POD_JSON}\n{POD_JSON}\n{{"kind"', 3, "not valid JSON", id="broken JSON lines"),
        pytest.param(f'{POD_JSON}\n{{"a":\nNaN}}', 3, "not valid JSON", id="JSON lines with NaN"),
        pytest.param(POD + "---\nname: x\n", 5, "needs a kind", id="no kind"),
        pytest.param(POD + "---\njust words\n", 5, "expected a Kubernetes object", id="not an object"),
        pytest.param("kind: List\nitems: 3", 2, "expected a list", id="items that are no list"),
        pytest.param(POD + "a: *nowhere\n", 4, "no anchor", id="unknown alias"),
        pytest.param(POD + "a: &a [*a]\n", 4, "no anchor", id="alias within itself"),
        pytest.param(POD + "a: \x00\n", 4, "not valid YAML", id="control character"),
        pytest.param(POD.encode("latin-1"), 3, "save the file as UTF-8", id="Latin-1"),
        pytest.param(codecs.BOM_UTF8 + b"a:\n\xe9", 2, "not UTF-8", id="Latin-1 after a mark"),
        pytest.param(POD.encode("utf-16")[:-1], 3, "not UTF-16", id="UTF-16 that is cut short"),
        pytest.param(BOMB, 19, "aliases expand", id="alias bomb"),
        pytest.param("a: " + "[" * 100_000, 1, "nested deeper", id="deep YAML"),
        pytest.param("[" * 100_000 + "]" * 100_000, 0, "nested deeper", id="deep JSON"),
        pytest.param("[" * 300 + "]" * 300, 0, "nested deeper", id="JSON just too deep"),
    ],
)
def test_bad_input_is_refused_with_its_file_and_line(content, line, words):
    error = error_of(content)
    assert (error.file, error.line) == ("in.yaml", line)
    assert words in str(error)


def test_input_beyond_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", len(POD) - 1)
    assert "larger than the limit" in str(error_of(POD))


@pytest.mark.parametrize(
    ("content", "line"),
    [
        pytest.param(POD + "---\nkind: A\nspec:\n  list:\n  - a\n  - b: 1\n", 9, id="second document"),
        pytest.param("kind: List\nitems:\n- kind: A\n  spec:\n    list:\n    - a\n    - b: 1", 7, id="List"),
        pytest.param(POD_JSON + '\n{"kind": "A",\n"spec": {"list": ["a",\n{"b": 1}]}}', 4, id="JSON lines"),
        pytest.param("kind: A\n\nspec: {}\n", 3, id="absent field points at its parent"),
    ],
)
def test_an_error_about_a_field_knows_its_line(content, line):
    error = parse_documents(content, "in.yaml")[-1].error(["spec", "list", 1, "b"], "wrong")
    assert str(error) == f"in.yaml:{line}: A: spec.list[1].b: wrong"


@pytest.mark.parametrize("as_list", [False, True])
def test_errors_in_a_large_file_know_their_line(as_list):
    pods = [{"kind": "Pod", "metadata": {"name": f"pod-{number}"}} for number in range(3000)]
    text = yaml.dump_all([{"kind": "List", "items": pods}] if as_list else pods, Dumper=yaml.CSafeDumper)
    documents = parse_documents(text, "in")
    assert [document.data for document in documents] == pods
    assert text.split("\n")[documents[2500].line_of(["metadata", "name"]) - 1].endswith("name: pod-2500")


WORDS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\ufeff"), max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS.filter("<<".__ne__), inner, max_size=3),
    max_leaves=10,
)


@settings(max_examples=150)
@given(VALUES, st.sampled_from([yaml.safe_dump, json.dumps]))
def test_what_a_writer_wrote_is_read_back(value, write):
    assert data_of(write({"kind": "X", "v": value})) == [{"kind": "X", "v": value}]


PIECES = [*"{}[]:,-&*!|>'\"#?% \n\t\\", "---\n", "<<: ", "kind: ", "List", "items: ", "a", "1", "\x00", "é"]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.binary(max_size=30))
def test_any_input_gives_objects_or_our_own_error(content):
    try:
        assert all(document.kind for document in parse_documents(content, "in.yaml"))
    except InvalidInput as error:
        assert error.file == "in.yaml"
