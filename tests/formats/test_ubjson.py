import pytest

from boostcore.formats.readers import ubjson

DOCUMENT = (
    b"{U\x01a[$I#i\x02\x01\x00\xff\xffU\x01b[#U\x02TSU\x02hi"
    b"U\x01c{#U\x01U\x01d[Zl\x00\x00\x01\x00d\x3f\x00\x00\x00]}"
)


def test_loads_reads_typed_counted_and_terminated_containers():
    document = ubjson.loads(DOCUMENT)
    assert document.pop("a").tolist() == [256, -1]
    assert document == {"b": [True, "hi"], "c": {"d": [None, 256, 0.5]}}


def test_loads_rejects_every_truncation_and_negative_count():
    for data in [b"[$U#i\xff", *(DOCUMENT[:length] for length in range(len(DOCUMENT)))]:
        with pytest.raises(ValueError, match="truncated"):
            ubjson.loads(data)
