"""insitu.yml as people type it."""

import json

import jsonschema
import pytest
from click.testing import CliRunner

from insitu.cli import main
from insitu.config.document import read_document
from insitu.config.load import load_config
from insitu.errors import ConfigError

MODEL = "models:\n  churn:\n    key: id\n    input: customers\n    file: ml/churn.json\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "insitu.yml").write_bytes(text.encode(encoding))
        return read_document(tmp_path / "insitu.yml")

    return read


def test_values_mean_what_the_user_meant(read):
    text = """\
    keep: [Yes, No, on, 2024, 2024-01-31, 007]
    history: No
    guards: {null: reject, max_rejected: 1e-6, columns: {2024: {range: ignore}}}
    config: {enabled: yes, tags: [no], hours_to_expiration: 12}
"""
    model = load_config(read(MODEL + text)).models["churn"]
    assert model.keep == ("Yes", "No", "on", "2024", "2024-01-31", "007")
    assert (model.history, model.guards.null, model.guards.max_rejected) == (None, "reject", 1e-6)
    assert model.guards.columns["2024"].range == "ignore"
    assert model.config == {"enabled": True, "tags": ["no"], "hours_to_expiration": 12}


def test_percentages_anchors_and_empty_keys_work(read):
    text = (
        MODEL.replace("churn:", "churn: &base")
        + "  other: {<<: *base, guards: {max_rejected: 5%}}\nfeatures:\n"
    )
    other = load_config(read(text)).models["other"]
    assert (other.key, other.guards.max_rejected) == (("id",), 0.05)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(read, encoding):
    assert read(MODEL.replace("\n", "\r\n"), encoding).data == read(MODEL).data


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            MODEL + "    kepe: x",
            "insitu.yml, line 6, models.churn.kepe: there is no such key. Did you mean 'keep'?",
        ),
        (
            MODEL + "    guards:\n      null: rejct",
            "line 7, models.churn.guards.null: 'rejct' is not allowed. Did",
        ),
        (MODEL.replace("    key: id\n", ""), "line 2, models.churn: the key 'key' is missing"),
        (MODEL + "    key: other", "line 6: 'key' is already given on line 3"),
        (MODEL.replace("key: ", "key:\N{NO-BREAK SPACE}"), "Line 3 has a no-break space"),
        (MODEL + "\tkeep: x", "Indent with spaces"),
        (MODEL + "    keep: {{ x }}", "line 6: a key must be a name"),
        (MODEL + "    keep: [a, A]", "line 6, models.churn.keep: 'a' is listed twice"),
        (MODEL + "    keep: ID", "'id' is a key"),
        (MODEL + "    config: {materialized: view}", "`materialized` goes beside `config`"),
        (MODEL + "    guards: {max_rejected: lots%}", "models.churn.guards.max_rejected: "),
        (MODEL.replace("churn:", "my model:"), "line 2, models.my model: a name starts with a letter"),
        ("models:\n  - name: churn", "line 1, models: expected keys with values"),
        ("a: &a [*a]", "30 levels"),
        ("a: " + "[" * 5000, "30 levels"),
    ],
    ids=lambda text: text[-25:],
)
def test_an_error_gives_the_line_the_key_and_the_remedy(read, text, message):
    with pytest.raises(ConfigError) as error:
        load_config(read(text))
    assert message in str(error.value)


def test_the_json_schema_takes_a_good_file_and_refuses_a_misspelt_key(read):
    schema = json.loads(CliRunner().invoke(main, ["schema"]).stdout)
    jsonschema.validate(read(MODEL + "    keep: [a, b]\n    guards: {max_rejected: 5%}").data, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(read(MODEL + "    kepe: a").data, schema)
