"""Arms with no geometry, from their axes."""

import numpy as np

import robots


def serial_arm(folder, axes, offsets, kinds=None, limit=np.pi):
    """Each of the `kinds` is R, P, or C for a joint with no limits. The last offset is the tool's."""
    text = '<robot name="arm"><link name="link0"/>'
    for number, offset in enumerate(offsets, start=1):
        is_tool = number == len(offsets)
        kind = "F" if is_tool else kinds[number - 1] if kinds else "R"
        name = {"R": "revolute", "P": "prismatic", "C": "continuous", "F": "fixed"}[kind]
        axis, most = " ".join(map(str, (1, 0, 0) if is_tool else axes[number - 1])), 0.5 if kind == "P" else limit
        text += (
            f'<link name="link{number}"/><joint name="joint{number}" type="{name}"><parent link="link{number - 1}"/>'
            f'<child link="link{number}"/><origin xyz="{" ".join(map(str, offset))}"/><axis xyz="{axis}"/>'
            f'<limit lower="{-most}" upper="{most}" velocity="2" effort="100"/></joint>'
        )
    (folder / "arm.urdf").write_text(f"{text}</robot>", encoding="utf-8")
    return robots.load(folder / "arm.urdf", tool=f"link{len(offsets)}", max_acceleration=5)
