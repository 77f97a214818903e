import copy
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scellis.entities.digests import spell_floats
from scellis.entities.errors import ScellisError
from scellis.entities.yaml.editing import with_value
from scellis.entities.yaml.values import parse_yaml
from scellis.entities.yaml.writing import inline, record_text

TEXT = """\
# The head, with é and 😀
- name: 'user/me/one'  # why this name
  description: |
    Two
    lines

  # before the inputs
  inputs:
  - {name: x, dtype: [f32], shape: ["..."]}  # the first
  # between - them
  - name: y  # the second
    domain: [-.inf, 1.0]
  empty:
  gradients:
    kind: none   # for now
    reason: >-
      Folded
      text
- { name: user/me/two }  # another record
"""


def parsed(text):
    return spell_floats(parse_yaml(text, "f.yaml").documents)


def changed(change, text=TEXT):
    change(record := parsed(text)[0][0])
    return with_value(text, "f.yaml", (0, 0), record)


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        (lambda r: None, "", ""),
        (lambda r: r.update(name="user/me/uno"), "'user/me/one'", "user/me/uno"),
        (lambda r: r.update(description="a: b"), "|\n    Two\n    lines", '"a: b"'),
        (lambda r: r.update(empty=True), "empty:", "empty: true"),
        (lambda r: r.update(effects=[]), "      text\n", "      text\n  effects: []\n"),
        (lambda r: r["inputs"][0]["dtype"].append("f16"), "[f32]", "[f32, f16]"),
        (lambda r: r["inputs"][1]["domain"].__setitem__(1, 2), "1.0]", "2]"),
        (lambda r: r["inputs"].append({"name": "z"}), "1.0]\n", "1.0]\n  - { name: z }\n"),
        (lambda r: r["inputs"].insert(0, "w"), "  inputs:\n", "  inputs:\n  - w\n"),
        (lambda r: r["inputs"].pop(), "  - name: y  # the second\n    domain: [-.inf, 1.0]\n", ""),
        (lambda r: r["gradients"].pop("reason"), "    reason: >-\n      Folded\n      text\n", ""),
    ],
)
def test_only_the_text_of_the_change_differs(change, old, new):
    assert changed(change) == TEXT.replace(old, new)


def test_only_a_removed_value_takes_its_comments_along():
    flow = "- shape: [\n    N,  # rows\n    '#',  # columns\n  ]\n  k: [a]  # last\n"
    edited = changed(lambda record: record["shape"].append(3), flow)
    assert edited == '# rows\n# columns\n- shape: [N, "#", 3]\n  k: [a]  # last\n'
    block = "- text: |  # why\n    # no comment\n"
    assert changed(lambda record: record.update(text="a"), block) == "# why\n- text: a\n"
    for change in (lambda r: r["inputs"].reverse(), lambda r: r.update(inputs=1, gradients=2)):
        assert all(each in changed(change) for each in re.findall("#.*", TEXT))


def test_a_shared_value_is_overridden_or_refused_but_never_changed_for_others():
    text = "- &base { name: a, version: 1 }\n- <<: *base\n  name: b\n"
    edited = with_value(text, "f.yaml", (0, 1), {"name": "b", "version": 2})
    assert edited == text + "  version: 2\n"
    with pytest.raises(ScellisError, match="anchor"):
        changed(lambda record: record.update(version=2), text)


KEYS = st.sampled_from(["id", "name", "a b", "true", "1", "é", "#", "", "x: y"])
SCALARS = st.none() | st.booleans() | st.integers(-9, 9) | st.sampled_from([1e-5, 0.5, "1e5", "~"])
VALUES = st.recursive(
    SCALARS | st.text() | st.text("ab,-' ", min_size=30),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)
RECORDS = st.dictionaries(KEYS, VALUES, min_size=1, max_size=4)


@given(RECORDS)
def test_what_is_written_reads_back(record):
    assert parsed(record_text(record)) == parsed(inline(record)) == [record]


@settings(max_examples=120)
@given(st.just(TEXT) | RECORDS.map(lambda record: "# top\n" + record_text(record)), st.data())
def test_any_edit_gives_the_value_and_keeps_the_rest(text, data):
    path = (0, 0) if text is TEXT else (0,)
    record = copy.deepcopy(parsed(text)[0][0] if text is TEXT else parsed(text)[0])
    for _ in range(data.draw(st.integers(1, 3))):
        holders = [record]
        for each in holders:
            inner = each.values() if isinstance(each, dict) else each
            holders += [value for value in inner if isinstance(value, dict | list)]
        holder = holders[data.draw(st.integers(0, len(holders) - 1))]
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        action = data.draw(st.sampled_from(["add", "set", "remove"])) if keys else "add"
        if action == "remove":
            del holder[data.draw(st.sampled_from(keys))]
        elif action == "set":
            holder[data.draw(st.sampled_from(keys))] = data.draw(VALUES)
        elif isinstance(holder, dict):
            holder[data.draw(KEYS)] = data.draw(VALUES)
        else:
            holder.insert(data.draw(st.integers(0, len(holder))), data.draw(VALUES))
    edited = with_value(text, "f.yaml", path, record)
    assert parsed(edited) == ([[record, {"name": "user/me/two"}]] if text is TEXT else [record])
    assert edited.startswith(text.partition("\n")[0])
