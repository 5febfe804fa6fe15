"""However an editor saved a file, it reads as the text that was typed."""

import json
from pathlib import Path

import pytest

import robots
from robots.control.flight_log import FORMAT, VERSION, FlightLog
from robots.formats.files import decode, read_text
from robots.formats.xml_files import read_xml

UNICODE = [("", f"utf-{bits}") for bits in ("8", "16-le", "16-be")]
UNICODE += [("\ufeff", f"utf-{bits}") for bits in ("8", "16-le", "16-be", "32-le", "32-be")]
WESTERN = ["é", "°", "Größe ±5 µm", "“€”"]
OTHERS = ["肩関節", "плечо", "┌─┐ 🦾"]
TEXTS = [
    "time,joint {},q_2,q_3\n0,0,0,0\n1,1.5,1,1\n2,1,1,1\n",
    "joint_limits:\n  {}: {{max_velocity: 1}}\n",
    "#=#=#=#=#=#=#=#\n# coding: koi8-r\nrobot: {}\n",
    "time;a;b\n" + "0,25;1,5;-2\n" * 400 + "{}\n",
]


@pytest.mark.parametrize(("mark", "encoding"), [*UNICODE, ("", "cp1252")])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text(mark, encoding, line_end):
    for name in ["a", *WESTERN, *OTHERS * (encoding != "cp1252")]:
        for text in (template.format(name) + padding for template in TEXTS for padding in ("", " ")):
            assert decode((mark + text.replace("\n", line_end)).encode(encoding), Path("file")) == text


def test_what_is_not_text_is_refused(tmp_path):
    (tmp_path / "file").write_bytes(b"t,a\n0,0\n" * 99 + b"\0" * 8)
    with pytest.raises(robots.ModelError, match="save it as UTF-8"):
        read_text(tmp_path / "file", 10_000)


XML = [
    *((mark, "UTF-8", encoding, "肩 é") for mark, encoding in UNICODE),
    *(("", declared, "cp1252", "é €") for declared in (None, "UTF-8", "utf-16", "windows-1252")),
    *(("", declared, "utf-8", "é") for declared in (None, "ISO-8859-1", "Shift_JIS", "UTF-16", "unheard-of")),
    *(("", name, name, "肩") for name in ("Shift_JIS", "EUC-JP", "GB2312", "GBK", "Big5")),
    ("", "EUC-KR", "EUC-KR", "어깨"),
    *(("", name, name, "плечо") for name in ("windows-1251", "KOI8-R", "ISO-8859-5")),
    ("", "ISO-8859-1", "latin-1", "é"),
    ("", "ISO-8859-15", "iso-8859-15", "€"),
]


@pytest.mark.parametrize(("mark", "declared", "encoding", "name"), XML)
def test_xml(tmp_path, mark, declared, encoding, name):
    declaration = f'<?xml version="1.0" encoding="{declared}"?>' if declared else ""
    comments = ["<!-- first -->\n"] * (encoding.startswith("utf") or encoding == "cp1252")
    for before in ("", "\r\n\r\n ", *comments):
        (tmp_path / "file").write_bytes(f'{mark}{before}{declaration}\n<robot name="{name}"/>'.encode(encoding))
        assert read_xml(tmp_path / "file").get("name") == name


@pytest.mark.parametrize(("mark", "encoding"), [*UNICODE, ("", "cp1252")])
@pytest.mark.parametrize("zeros", [0, 4096])
def test_a_flight_log_that_may_end_in_zeros(tmp_path, mark, encoding, zeros):
    records = [
        {"format": FORMAT, "version": VERSION, "joint_names": ["é"]},
        {"t": 0, "commanded": [1], "measured": [2]},
    ]
    text = mark + "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    (tmp_path / "log").write_bytes(text.encode(encoding) + bytes(zeros))
    log = FlightLog.load(tmp_path / "log")
    assert (log.joint_names, log.measured.tolist()) == (("é",), [[2]])
