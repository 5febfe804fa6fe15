"""Reading and writing whole files, with limits and plain errors."""

import codecs
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from robots.errors import ModelError

MEGABYTE = 1_000_000

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_bytes(path: Path, most_bytes: int) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ModelError(f"{path} is {'a folder' if path.is_dir() else 'not an ordinary file'}; give a file")
        if status.st_size > most_bytes:
            raise ModelError(f"{path} is {status.st_size / MEGABYTE:.1f} MB; the limit is {most_bytes // MEGABYTE} MB")
        content = path.read_bytes()
    except (OSError, UnicodeError) as error:
        raise ModelError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if content.startswith(b"version https://git-lfs"):
        raise ModelError(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository")
    if not content.strip():
        raise ModelError(f"{path} is empty")
    return content


def decode(content: bytes, path: Path, legacy_encoding: str = "cp1252") -> str:
    """Text in whichever encoding an editor saved it, with "\\n" line ends."""
    encodings = [name for mark, name in _MARKS if content.startswith(mark)][:1]
    if not encodings and b"\0" in content[:2]:
        encodings = ["utf-16-be" if content[0] == 0 else "utf-16-le"]
    for encoding in encodings or ["utf-8", legacy_encoding]:
        with suppress(UnicodeError, LookupError):
            text = content.decode(encoding)
            if "\0" not in text:
                return text.replace("\r\n", "\n").replace("\r", "\n")
    raise ModelError(f"{path} is not text in a known encoding; save it as UTF-8")


def read_text(path: Path, most_bytes: int) -> str:
    return decode(read_bytes(path, most_bytes), path)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A scratch file that becomes `path` once the block ends well, so that a reader never sees half a file."""
    target = Path(os.path.realpath(path))
    scratch = target.parent / f".{secrets.token_hex(6)}{target.suffix}"
    try:
        if target.exists() and not target.is_file():
            raise ModelError(f"cannot write {path}: it is {'a folder' if target.is_dir() else 'not an ordinary file'}")
        yield scratch
        if target.exists():
            scratch.chmod(stat.S_IMODE(target.stat().st_mode))
        scratch.replace(target)
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            scratch.unlink()
