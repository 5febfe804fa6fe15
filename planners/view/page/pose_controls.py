"""A pose's fields, and its handle in the 3D view."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from planners.view.page.form import Form, Post, number_in, text_of
from planners.view.page.stage import put
from robots.geometry.pose import Pose, rpy_of
from robots.values import FloatArray

# A drag's lengths and degrees are rounded to these many decimals.
_LENGTH_DECIMALS, _DEGREE_DECIMALS = 4, 2


def one_of_three(index: int, value: float) -> FloatArray:
    return np.where(np.arange(3) == index, value, np.nan)


class PoseControls:
    """`edit` takes a position and degrees, in which NaN stands for a number that is to stay as it is."""

    def __init__(self, scene: Any, form: Form, post: Post, name: str, size: float, edit: Callable[..., None]) -> None:
        self._name, self._post, self._edit = name, post, edit
        self._position = form.texts(
            f"{name} position",
            f"{name} (m)",
            lambda index, text: edit(position=one_of_three(index, number_in(text, "m"))),
            "xyz",
        )
        self._turns = form.texts(
            f"{name} turns",
            f"{name} rpy (deg)",
            lambda index, text: edit(degrees=one_of_three(index, np.degrees(number_in(text, "deg")))),
            ("roll", "pitch", "yaw"),
        )
        self._handle = scene.add_transform_controls(f"/{name}", size / 5, depth_test=False)
        self._handle.on_update(self._dragged)
        self._pose, self._is_held, self._was_tapped = Pose(), False, False

    async def _dragged(self, event: Any) -> None:
        self._is_held = event.phase != "end"
        if event.phase == "update":
            pose = Pose(event.target.position, xyzw=np.roll(event.target.wxyz, -1))
            self._post(f"{self._name} handle", partial(self._move_to, pose), True)
        if event.phase == "end":
            # A handle whose last place was refused goes back.
            self._post("look", lambda: None, True)
        else:
            self._was_tapped = event.phase == "start"

    def _move_to(self, pose: Pose) -> None:
        """The page's arithmetic is rough, so a number that has hardly changed keeps its exact value."""

        def rounded(old: FloatArray, new: FloatArray, decimals: int) -> FloatArray:
            return np.where(np.abs(new - old) < 0.51 * 10.0**-decimals, old, new.round(decimals))

        old = self._pose
        is_turned = not np.allclose(pose.rotation, old.rotation, atol=1e-5)
        turns = [np.degrees(rpy_of(one.rotation)) for one in (old, pose)]
        degrees = rounded(turns[0], turns[1], _DEGREE_DECIMALS) if is_turned else turns[0]
        self._edit(rounded(old.position, pose.position, _LENGTH_DECIMALS), degrees)

    def took_the_click(self) -> bool:
        """Whether the click that has just come was on the handle, and so not on what is behind it."""
        was_tapped, self._was_tapped = self._was_tapped, False
        return was_tapped

    def show(self, pose: Pose | None, has_handle: bool) -> None:
        self._pose = shown = pose or Pose()
        self._position.show(*map(text_of, shown.position.tolist()), visible=bool(pose))
        turns = np.degrees(rpy_of(shown.rotation)).tolist()
        self._turns.show(*(text_of(turn, _DEGREE_DECIMALS) for turn in turns), visible=bool(pose))
        self._handle.visible = bool(pose) and has_handle
        if pose and not self._is_held:
            put(self._handle, pose)
