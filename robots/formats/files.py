"""Reading and writing whole files, with limits and plain errors."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from robots.errors import ModelError

MEGABYTE = 1_000_000
_UNICODE = ("ascii", "utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be")
# charset-normalizer's own limit on how garbled a text may look, 0.2, is made for prose, and refuses some tables.
_MAX_MESS = 0.5


def read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ModelError(f"{path} is {'a folder' if path.is_dir() else 'not an ordinary file'}; give a file")
        if status.st_size > max_bytes:
            raise ModelError(f"{path} is {status.st_size / MEGABYTE:.1f} MB; the limit is {max_bytes // MEGABYTE} MB")
        content = path.read_bytes()
    except (OSError, UnicodeError) as error:
        raise ModelError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if content.startswith(b"version https://git-lfs"):
        raise ModelError(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository")
    if not content.strip():
        raise ModelError(f"{path} is empty")
    return content


def decode(content: bytes, path: Path, code_page: str | None = "cp1252") -> str:
    """Text with "\\n" line ends, from UTF-8, UTF-16, UTF-32 or else the `code_page`, which None leaves open."""
    from charset_normalizer import from_bytes

    encodings = [*_UNICODE, code_page] if code_page else None
    match = from_bytes(content, threshold=_MAX_MESS, cp_isolation=encodings, preemptive_behaviour=False).best()
    if match is None:
        raise _not_text(path)
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, max_bytes: int, code_page: str | None = "cp1252") -> str:
    text = decode(read_bytes(path, max_bytes), path, code_page)
    if "\0" in text:
        raise _not_text(path)
    return text


def _not_text(path: Path) -> ModelError:
    return ModelError(f"{path} is not text in a known encoding; save it as UTF-8")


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
