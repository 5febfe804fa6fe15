"""XML, read without entities and within limits."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from robots.errors import ModelError
from robots.formats.files import MEGABYTE, decode, read_bytes

MOST_XML_BYTES = 20 * MEGABYTE
MOST_XML_DEPTH = 100

_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def read_xml_text(path: Path, most_bytes: int = MOST_XML_BYTES) -> str:
    content = read_bytes(path, most_bytes)
    declared = _DECLARED_ENCODING.match(content)
    legacy = declared[1].decode() if declared and not declared[1].lower().startswith(b"utf") else "cp1252"
    # Comments and blank lines often precede the declaration, which XML forbids. Once decoded, it is not needed.
    return re.sub(r"<\?xml\s[^>]{0,200}\?>", "", decode(content, path, legacy), count=1)


def parse_xml(text: str, path: Path) -> Element:
    """The root element. Prefixes stay in the names, as exporters often leave them undeclared."""
    builder, parser, depth = TreeBuilder(), expat.ParserCreate(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > MOST_XML_DEPTH:
            raise ModelError(f"{path} nests more than {MOST_XML_DEPTH} elements deep")
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse_entity(name: str, *_: object) -> None:
        raise ModelError(f"{path} declares the XML entity {name!r}; entities are not expanded, so write it out")

    parser.StartElementHandler, parser.EndElementHandler, parser.EntityDeclHandler = start, end, refuse_entity
    try:
        parser.Parse(text, True)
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
