import json

import pytest

from berth.files import documents
from berth.files.documents import documents_in, read_documents
from berth.model.errors import BerthError

TEXT = "# Source: chart\n---\n---\nkind: A\nmetadata: {name: é}\n---\n# nothing\n---\nkind: B\n"
A, B = {"kind": "A", "metadata": {"name": "é"}}, {"kind": "B"}


def values(data):
    return [
        document.value for document in documents_in(data if isinstance(data, bytes) else data.encode(), "f")
    ]


@pytest.mark.parametrize(
    "data",
    [
        TEXT,
        TEXT.replace("\n", "\r\n"),
        *(f"\ufeff{TEXT}".encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be")),
        f"\ufeff{json.dumps(A)}\n\ufeff{json.dumps(B)}\n",
        json.dumps({"kind": "List", "items": [A, B]}, indent="\t").encode("utf-16"),
        json.dumps([A, B]),
        f"{json.dumps(A)}\n{json.dumps(B)}\n",
        json.dumps(A, indent=2) + json.dumps(B, indent=2),
        "{kind: A, metadata: {name: é}}\n---\n{kind: B}",
    ],
)
def test_objects_are_read_however_they_were_saved(data):
    assert values(data) == [A, B]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("text", ["kind: é", "kind: B", json.dumps(B)])
def test_any_other_encoding_is_refused_with_the_way_out(text, encoding):
    with pytest.raises(BerthError) as refusal:
        values(text.encode(encoding))
    assert (
        str(refusal.value) == "f: line 1: not UTF-8, or UTF-16 with a byte order mark; save the file as UTF-8"
    )


def test_utf_16_that_is_cut_short_is_refused_at_its_last_line():
    with pytest.raises(BerthError, match="f: line 2: not UTF-8"):
        values("kind: 上\nx: 1".encode("utf-16")[:-1])


def test_yaml_means_what_it_does_to_kubectl():
    text = "kind: A\nbase: &b {x: 1, y: 0.5}\nboth: {<<: *b, x: 2}\n"
    text += "80: [2020-01-01, 1:30, '1', 0644, yes, ~, 1e3]"
    assert values(text) == [
        {
            "kind": "A",
            "base": {"x": 1, "y": 0.5},
            "both": {"x": 2, "y": 0.5},
            "80": ["2020-01-01", "1:30", "1", 420, True, None, "1e3"],
        }
    ]


@pytest.mark.parametrize("written", [str(2**63), str(-(2**63) - 1), "9" * 5000, "NaN", "1e999"], ids=range(5))
def test_a_json_number_that_no_field_can_hold_stays_text(written):
    [value] = values(f'{{"kind": "A", "x": [{written}, {2**63 - 1}, true]}}')
    assert value["x"] == [written, 2**63 - 1, True]


BOMB = "kind: A\na0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 30))


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        ("kind: A\n---\nkind: B\n  oops: 1", "f, document 2: line 4, column 7: not valid YAML"),
        ("kind: A\n---\njust words", "f, document 2: expected a Kubernetes object"),
        ("kind: List\nitems: [{kind: A}, 7]", "item 2: expected a Kubernetes object"),
        ("kind: A\nname: {{ .Values.name }}", "template that has not been rendered"),
        ('{"kind": "A", "x": [1, }', "f: line 1, column 24: not valid JSON"),
        ('{"kind": "A", "x": [1, ', "f: not valid JSON: Input data was truncated"),
        ("kind: é".encode("latin-1"), "line 1: not UTF-8"),
        ("kind: A\nx: &x [*x]", "has no anchor"),
        (BOMB, "aliases expand to more than 1,000,000 values"),
        ("x: " + "[" * 500, "nested more than 100 levels"),
        ('{"kind": "]\\"]", "x": ' + "[" * 100_000, "nested more than 100 levels"),
    ],
    ids=range(11),
)
def test_bad_input_names_the_cause_and_the_place(data, complaint):
    with pytest.raises(BerthError) as refusal:
        values(data)
    assert complaint in str(refusal.value)


def test_a_folder_is_read_in_order_of_name_without_what_is_hidden(tmp_path):
    for name in ("b.yaml", "a/deep.JSON", ".git/x.yaml", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps({"kind": name}))
    assert [document.kind for document in read_documents([str(tmp_path)])] == ["a/deep.JSON", "b.yaml"]


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.yaml").open("wb") as file:
        file.truncate(documents.LARGEST + 1)
    with pytest.raises(BerthError, match="larger than the limit of 1 GiB"):
        list(read_documents([str(tmp_path)]))
