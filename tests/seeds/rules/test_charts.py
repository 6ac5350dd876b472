import gzip
import io
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seeds.rules.charts import MOST_FILES, MOST_UNPACKED, inspect
from tests.support.fleet import CHART, PACKED, pack


def with_link():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        link = tarfile.TarInfo("worker/values.yaml")
        link.type, link.linkname = tarfile.SYMTYPE, "../elsewhere"
        archive.addfile(link)
    return buffer.getvalue()


def test_packing_the_same_files_again_gives_the_same_digest():
    facts = inspect(PACKED)
    assert (facts.name, facts.version) == ("worker", "0.1.0")
    assert inspect(pack(dict(reversed(CHART.items())), folder="other")).digest == facts.digest
    assert inspect(pack(CHART | {"values.yaml": "tag: two"})).digest != facts.digest


def test_a_chart_saved_on_windows_is_read():
    assert inspect(pack({"Chart.yaml": "\ufeffname: w\r\nversion: 1.10.0\r\n"})).version == "1.10.0"


def test_a_schema_may_refer_to_itself():
    schema = '{"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"$ref": {"$ref": "#/$defs/a"}}}'
    assert inspect(pack(CHART | {"values.schema.json": schema})).name == "worker"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"plain text", "it is not a chart"),
        (lambda: PACKED[:-40], "it is not a chart"),
        (lambda: pack({"readme": ""}), "no Chart.yaml"),
        (lambda: pack({"Chart.yaml": "[" * 5000}), "not YAML with a name"),
        (lambda: pack({"Chart.yaml": "name: a\nversion: 1\ntype: library"}), "library chart"),
        (lambda: pack(CHART | {"../outside": ""}), "escapes"),
        (lambda: pack(CHART, folder="/absolute"), "escapes"),
        (with_link, "is a link"),
        (lambda: gzip.compress(bytes(MOST_UNPACKED + 1), 1), "unpacks to more than 64 MiB"),
        (lambda: pack(dict.fromkeys(map(str, range(MOST_FILES + 1)), "")), "more than 10,000 files"),
        (lambda: pack(CHART | {"values.schema.json": '{"$ref": "file:///schema.json"}'}), "points outside"),
        (lambda: pack(CHART | {"values.schema.json": '{"$schema": "https://schemas.invalid/"}'}), "points outside"),
        (lambda: pack(CHART | {"charts/a.tgz": pack({"values.schema.json": '{"$ref": "b.json"}'})}), "points outside"),
    ],
)
def test_what_is_no_safe_chart_is_refused_with_the_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        inspect(make())


@given(st.integers(0, 1500), st.binary(min_size=1, max_size=20))
def test_a_damaged_archive_is_read_or_refused_and_nothing_else(position, noise):
    tar = gzip.decompress(PACKED)
    try:
        assert len(inspect(gzip.compress(tar[:position] + noise + tar[position + len(noise) :])).digest) == 64
    except ValueError as error:
        assert type(error) is ValueError  # noqa: PT017
