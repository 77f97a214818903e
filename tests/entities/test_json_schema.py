import json

import pytest
from jsonschema import Draft7Validator

from scellis.cli.main import invoke
from scellis.entities.json_schema import json_schema
from scellis.entities.roles.skeletons import skeleton
from scellis.entities.roles.table import TAXONOMIES
from scellis.entities.schema.field_notes import NOTES, PICKERS
from scellis.entities.yaml.values import parse_yaml
from scellis.packs.builtins import CORE_FOLDER

from support.authoring import FIXTURES, block_record


@pytest.fixture(scope="module")
def any_file():
    Draft7Validator.check_schema(schema := json_schema())
    return Draft7Validator(schema)


def test_every_fixture_and_all_of_core_fit(any_file):
    files = [*FIXTURES.rglob("entities/**/*.yaml"), *CORE_FOLDER.rglob("*.yaml")]
    assert len(files) > 20
    for file in files:
        for document in parse_yaml(file.read_text(), file.name).documents:
            assert [each.message for each in any_file.iter_errors(document)] == [], file


@pytest.mark.parametrize("taxonomy", TAXONOMIES)
def test_a_taxonomy_has_a_schema_of_its_own_that_its_skeleton_fits(taxonomy):
    schema = json_schema(taxonomy)
    record = parse_yaml(skeleton(taxonomy, "user/me/it")["it.yaml"], "it.yaml").documents[0]
    assert Draft7Validator(schema).is_valid(record) and "$ref" not in json.dumps(schema)
    assert not Draft7Validator(schema).is_valid(record | {"taxonomy": "webir.other"})


@pytest.mark.parametrize(
    ("wrong", "path"),
    [
        ({"version": 0}, ["version"]),
        ({"taxonomy": "webir.block"}, ["taxonomy"]),
        ({"effects": ["disk"]}, ["effects", 0]),
        ({"inputs": [{"dtype": ["f32"]}]}, ["inputs", 0]),
        ({"inputs": [{"name": "x", "domain": [1, 2, 3]}]}, ["inputs", 0, "domain"]),
        ({"tolerance": {"class": "tight"}}, []),
    ],
)
def test_a_wrong_record_fails_at_its_field(any_file, wrong, path):
    assert any_file.is_valid([record := block_record("user/me/it")])
    assert [list(each.path) for each in any_file.iter_errors(record | wrong)] == [path]
    assert not any_file.is_valid([record | wrong])


def test_each_note_and_picker_belongs_to_a_field():
    text = json.dumps(json_schema())
    assert [name for name, note in NOTES.items() if json.dumps(note) not in text] == []
    assert all(f'"x-picker": "{taxonomy}"' in text for taxonomy in PICKERS.values())
    optimizer = json_schema("recipe")["properties"]["optimizer"]
    uses = [each.get("properties", {}).get("use", each) for each in optimizer["anyOf"]]
    assert [each["x-picker"] for each in uses] == ["webir.train.optimizer"] * 2


def test_the_command_prints_it(capfd):
    assert invoke(["schema", "reducer"]) == 0
    assert json.loads(capfd.readouterr().out)["properties"]["taxonomy"]["const"] == "webir.reducer"
    assert invoke(["schema", "nothing"]) == 1
