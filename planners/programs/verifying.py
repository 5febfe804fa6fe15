"""`verify` needs only a space, so it lives in `cspace`. Users look for it beside `plan`."""

from cspace.validation.verification import Verdict, verify

__all__ = ["Verdict", "verify"]
