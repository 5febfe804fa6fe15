"""A robot's joint values in a simulation's `qpos`, by name."""

import re
import sys
from collections.abc import Iterable, Mapping

import numpy as np

from robots.errors import ModelError, MotionError, unknown
from robots.formats.mjcf.bodies import HINGE, SLIDE, joint_name
from robots.formats.mjcf.compiling import Data, Model, is_compiled
from robots.model.blueprint import Blueprint
from robots.model.configuration import Configuration, NamedJoints, as_configuration
from robots.model.joint_states import dependent
from robots.values import FloatArray


def check_simulation(model: Model, data: Data, error: type[MotionError] = ModelError) -> None:
    if not (is_compiled(model) and isinstance(data, sys.modules["mujoco"].MjData)):
        kinds = " and ".join(f"{type(given).__module__}.{type(given).__name__}" for given in (model, data))
        raise error(
            f"model and data must be a mujoco.MjModel and its mujoco.MjData, not {kinds}. robosuite has them in "
            "sim.model._model and sim.data._data, and dm_control in physics.model.ptr and physics.data.ptr"
        )
    own = data.model
    if own is not model and (own.names, own.nq, own.nu, own.nmocap) != (model.names, model.nq, model.nu, model.nmocap):
        raise error("data was made for another model; give the MjModel that it was made from")


def joint_numbers(model: Model, blueprint: Blueprint, names: Iterable[str]) -> list[int]:
    """MuJoCo's numbers for these joints of the robot."""
    mujoco, numbers = sys.modules["mujoco"], []
    for name in names:
        number = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, name)
        if number < 0 and (made_up := re.fullmatch(r"joint(\d+)(_joint.*)?", name)):
            number = int(made_up[1]) if int(made_up[1]) < model.njnt and not model.joint(int(made_up[1])).name else -1
        if number < 0:
            fault = unknown("joint", name, [joint_name(model, joint) for joint in range(model.njnt)])
            raise ModelError(f"to the MjModel, the robot has an {fault}. robots.load(model) gives one that fits it")
        slides = blueprint.description.joints[name].kind == "prismatic"
        if model.jnt_type[number] != (SLIDE if slides else HINGE):
            raise ModelError(f"the robot's joint {name!r} is not a {'slide' if slides else 'hinge'} in the MjModel")
        numbers.append(number)
    return numbers


def named_values(robot: NamedJoints, q: Configuration) -> dict[str, float]:
    """Of the joints that `q` gives values for. A mapping or a named state may leave some out."""
    values = as_configuration(robot, q, others=np.zeros(len(robot.joint_names))).tolist()
    given = robot._blueprint.states[q] if isinstance(q, str) else q if isinstance(q, Mapping) else robot.joint_names
    return {name: value for name, value in zip(robot.joint_names, values, strict=True) if name in given}


def with_dependents(blueprint: Blueprint, values: Mapping[str, float]) -> dict[str, float]:
    """With the joints that mimic these; and if they are all the robot's, with those that it holds still."""
    every, is_whole = dict(values), len(values) == len(blueprint.joint_names)
    for name, joint in blueprint.description.joints.items():
        if joint.kind != "fixed" and name not in blueprint.joint_names:
            leader, multiplier, offset, *_ = dependent(blueprint.description, blueprint.fixed, name)
            if leader in values or (leader is None and is_whole):
                every[name] = offset + (multiplier * values[leader] if leader else 0.0)
    return every


def read_positions(blueprint: Blueprint, model: Model, data: Data) -> FloatArray:
    check_simulation(model, data)
    return data.qpos[model.jnt_qposadr[joint_numbers(model, blueprint, blueprint.joint_names)]]


def write_positions(blueprint: Blueprint, model: Model, data: Data, values: Mapping[str, float]) -> None:
    check_simulation(model, data)
    every = with_dependents(blueprint, values)
    data.qpos[model.jnt_qposadr[joint_numbers(model, blueprint, every)]] = list(every.values())
