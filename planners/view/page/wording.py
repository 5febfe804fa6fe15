"""The library's messages, for someone who has a page and a problem file, and no Python."""

import re

# What is between the brackets of a call, with up to three more pairs one inside another.
_INSIDE = r"(?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*"
_CALL = re.compile(rf"\b(PoseGoal|AllOf|Pose|PoseRegion|LookAt|KeepInside)\(({_INSIDE})\)")
_POSITION = re.compile(r"\((-?[\d.e-]+), (-?[\d.e-]+), (-?[\d.e-]+)\)")
_NOUNS = {
    "PoseGoal": "the target",
    "Pose": "the pose",
    "AllOf": "the set of targets",
    "PoseRegion": "the pose region",
    "LookAt": "the look_at constraint",
    "KeepInside": "the keep_inside constraint",
}
_CLASSES = {"AnyOrder": "any_order", "EditScene": "edit_scene", "ToolPath": "path", "KeepInside": "keep_inside"}
_PHRASES = (
    (r", counting from 0", ""),
    (r"(?<=\d \()(Move|Line|Arc|Wait|Output|Pick|Place)\b", lambda match: match[1].lower()),
    (rf"\b({'|'.join(_CLASSES)})\b", lambda match: _CLASSES[match[1]]),
    (r"^(?P<said>.*It ended: )\w+Error: ", r"\g<said>"),
    (r"attach's touch=", "touch, under hold in the file"),
    (r"\b([a-z_]+)=(True|False)\b", lambda match: f"“{match[1]}: {match[2].lower()}” in the file"),
    (r"\b([a-z_]+)=(?=[\s,.;)]|$)", r"“\1” in the file"),
    (r"`([^`]*)`", r"“\1”"),
)


def in_plain_words(message: str) -> str:
    message = _CALL.sub(_noun, message)
    for pattern, plain in _PHRASES:
        message = re.sub(pattern, plain, message)
    return message


def _noun(call: re.Match[str]) -> str:
    has_place = call[1] in ("PoseGoal", "Pose") and not call[2].startswith("None")
    if position := _POSITION.search(call[2]) if has_place else None:
        return f"{_NOUNS[call[1]]} at ({', '.join(f'{round(float(part), 4) + 0.0:g}' for part in position.groups())})"
    return _NOUNS[call[1]]
