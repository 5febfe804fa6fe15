"""XML, read without entities and within limits."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from robots.errors import ModelError, listed
from robots.formats.files import MEGABYTE, decode, read_bytes
from robots.spelling import intended

MAX_XML_BYTES = 20 * MEGABYTE
MAX_XML_DEPTH = 100

_MAX_DECLARATION_BYTES = 256
_MAX_MISSPELLINGS = 100
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def path_or_text(source: str | os.PathLike[str]) -> Path | str:
    """A string stays one if it holds XML itself, as ROS's `robot_description` does."""
    if isinstance(source, str) and (source.lstrip("\ufeff \t\r\n").startswith("<") or "</" in source):
        return source.lstrip("\ufeff")
    return Path(source)


def read_document(source: Path | str, kind: str) -> tuple[Element, Path]:
    """The root of a file or of text, and a path to name it by. That of text is in the working folder."""
    if isinstance(source, Path):
        return read_xml(source), source
    path = Path(f"the {kind} text")
    if len(source) > MAX_XML_BYTES:
        raise ModelError(f"{path} is {len(source) / MEGABYTE:.1f} MB; the limit is {MAX_XML_BYTES // MEGABYTE} MB")
    return parse_xml(source.encode(errors="replace").decode(), path), path


def read_xml(path: Path, max_bytes: int = MAX_XML_BYTES) -> Element:
    # The parser gets text, because it cannot decode multi-byte code pages, nor a file that is not what it declares.
    content = read_bytes(path, max_bytes)
    return parse_xml(decode(content, path, _declared_code_page(content) or "cp1252"), path)


def _declared_code_page(content: bytes) -> str | None:
    declared: list[str] = []
    parser = expat.ParserCreate("iso-8859-1")
    parser.XmlDeclHandler = lambda _version, encoding, _standalone: declared.append(encoding or "")
    with suppress(expat.ExpatError):
        parser.Parse(content.lstrip()[:_MAX_DECLARATION_BYTES])
    return next((name for name in declared if not name.lower().startswith("utf")), None)


def parse_xml(text: str, path: Path) -> Element:
    """The root element. Prefixes stay in the names, as exporters often leave them undeclared."""
    builder, parser, depth = TreeBuilder(), expat.ParserCreate(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > MAX_XML_DEPTH:
            raise ModelError(f"{path} nests more than {MAX_XML_DEPTH} elements deep")
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse_entity(name: str, *_: object) -> None:
        raise ModelError(f"{path} declares the XML entity {name!r}; entities are not expanded, so write it out")

    parser.StartElementHandler, parser.EndElementHandler, parser.EntityDeclHandler = start, end, refuse_entity
    parser.CharacterDataHandler, parser.buffer_text = builder.data, True
    try:
        # Comments and blank lines often precede the declaration, which XML forbids. Renamed, it may stand anywhere.
        parser.Parse(text.replace("<?xml", "<?_xml", 1), True)
    except expat.ExpatError as error:
        raise ModelError(f"{path}, line {error.lineno}: not valid XML ({expat.ErrorString(error.code)})") from None
    return builder.close()


def required(element: Element, attribute: str) -> str:
    value = element.get(attribute, "").strip()
    if not value:
        raise ModelError(f"<{element.tag}> has no {attribute}")
    return value


def floats(element: Element | None, attribute: str, count: int, default: float | None = None) -> list[float]:
    """`count` finite numbers from an attribute, which may be absent if there is a default."""
    if default is not None and (element is None or not element.get(attribute, "").strip()):
        return [default] * count
    assert element is not None
    text = required(element, attribute)
    words = text.split()
    if len(words) == count and all(len(word) < 400 and _NUMBER.fullmatch(word) for word in words):
        values = [float(word) for word in words]
        if all(map(math.isfinite, values)):
            return values
    hint = "; use a decimal point, and spaces between numbers" if "," in text else ""
    raise ModelError(
        f'<{element.tag} {attribute}="{text[:80]}"> must be {count} finite number{"s" * (count > 1)}{hint}'
    )


@dataclass(frozen=True)
class Vocabulary:
    """The tags and attributes that a reader uses, by the tag that holds them. Makers add others of their own."""

    children: Mapping[str, tuple[str, ...]]
    attributes: Mapping[str, tuple[str, ...]]
    # Tags on which any other attribute is a mistake.
    closed: tuple[str, ...] = ()
    # Tags that are a mistake anywhere but in their own places.
    placed: tuple[str, ...] = ()


def misspellings(root: Element, vocabulary: Vocabulary) -> list[str]:
    """What is ignored, though it is nearly something that would be read. Only the first few are looked for."""
    return list(dict.fromkeys(itertools.islice(_misspellings(root, vocabulary, ""), _MAX_MISSPELLINGS)))


def _misspellings(element: Element, vocabulary: Vocabulary, owner: str) -> Iterator[str]:
    tag, known = element.tag, vocabulary.attributes.get(element.tag, ())
    absent = tuple(name for name in known if name not in element.attrib)
    for name in (name for name in element.attrib if name not in known and ":" not in name):
        if meant := intended(name, absent):
            yield f"{owner}<{tag}> has {name!r}, which is ignored (did you mean {meant!r}?)"
        elif tag in vocabulary.closed:
            yield f"{owner}<{tag}> has {name[:40]!r}, which is ignored (it takes {listed(known)})"
    known = vocabulary.children.get(tag, ())
    for child in element:
        if child.tag in known:
            named = f"in {child.tag} {child.attrib['name']!r}, " if "name" in child.attrib else ""
            yield from _misspellings(child, vocabulary, owner or named)
        elif child.tag in vocabulary.placed:
            # Some exporters put an origin of zeros in each link.
            if len(child) or any(text.strip("0.- ") for text in child.attrib.values()):
                yield f"{owner}<{child.tag}> does not belong in <{tag}>, and is ignored"
        elif ":" not in child.tag and (meant := intended(child.tag, known)):
            yield f"{owner}<{child.tag}> is ignored (did you mean <{meant}>?)"
