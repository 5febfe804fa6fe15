"""A driver's options, from an arms file or from `--set`."""

import inspect
from collections.abc import Mapping
from typing import Any

from robots.drivers.driver import driver_class
from robots.formats.yaml_files import Entry


def parameters_of(driver: str) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(driver_class(driver)).parameters


def wants_text(driver: str, key: str) -> bool:
    parameters = parameters_of(driver)
    return key in parameters and "str" in str(parameters[key].annotation).partition("[")[0]


def option_value(entry: Entry) -> Any:
    if entry.is_mapping:
        return {key: option_value(value) for key, value in entry.mapping().items()}
    if entry.is_list:
        return [option_value(item) for item in entry.items()]
    text = entry.text()
    if text.lower() in ("true", "false", "yes", "no", "on", "off"):
        return entry.flag()
    if text[:1] not in tuple("+-.0123456789"):
        return text
    return entry.integer() if text.isdecimal() else entry.number({"s": "s", "m": "m"}.get(text[-1], "rad"))
