"""What the arm carries besides the end effector that is set in Desk."""

import numpy as np

from robots.dynamics.rigid_bodies import Dynamics
from robots.errors import DriverError
from robots.geometry.pose import Pose
from robots.model.robot import Robot, bare_skeleton, description_of, has_dynamics
from robots.values import FloatArray

# In the last link's frame.
FLANGE = Pose((0.0, 0.0, 0.107))
_HAND = ("_hand", "_leftfinger", "_rightfinger")
# In kg m^2. A point mass has no moments, but a real body does.
_MIN_MOMENT = 1e-6


class Payload:
    """Masses are kept as the sum of m [r, 1] [r, 1]^T, which adds, and changes frames, as a 4 x 4 matrix."""

    def __init__(self, robot: Robot, wrist: str, mass_in_desk: float) -> None:
        description, q = description_of(robot), (robot.lower + robot.upper) / 2
        flange, last = (robot.fk(q, wrist) @ FLANGE).inverse(), description.parent_joints[wrist]
        beyond = [link for link in robot.links if last in description.joints_above(link)]
        self._frames = {link: (flange @ robot.fk(q, link)).matrix for link in beyond}
        hand, self._tool = np.zeros((2, 4, 4))
        for link, inertia in description.inertias.items():
            if link in beyond and link != wrist:
                frame, own = self._frames[link] @ inertia.at.matrix, _moments(inertia.mass, np.zeros(3), inertia.matrix)
                total = hand if link.endswith(_HAND) and inertia.source != "user" else self._tool
                total += frame @ own @ frame.T
        # A tool that Desk knows of must not count twice.
        if mass_in_desk > hand[3, 3] + self._tool[3, 3] / 2:
            self._tool[:] = 0.0

    def holding(self, whole: Robot, dynamics: Dynamics, prefix: str) -> FloatArray:
        """What the dynamics have in this arm's hand. Its links are those of `whole` that have the prefix."""
        if not dynamics.bodies["held_mass"].any():
            return np.zeros((4, 4))
        if not has_dynamics(whole, dynamics):
            raise DriverError("the payload is not known, as the motion is for other masses than the driver's robot has")
        skeleton, held = bare_skeleton(whole, bool(dynamics.fixed)), np.zeros((4, 4))
        empty, mounts = skeleton.bearing(description_of(whole).inertias.items()).bodies, skeleton.kinematics.mounts
        for body, link in {mounts[prefix + link][0]: link for link in self._frames}.items():
            full, own = dynamics.bodies[body - 1], empty[body - 1]
            if mass := full["held_mass"]:
                frame = self._frames[link] @ np.linalg.inv(mounts[prefix + link][1])
                moments = _moments(mass, full["first_moment"] - own["first_moment"], full["tensor"] - own["tensor"])
                held += frame @ moments @ frame.T
        return held

    def load(self, held: FloatArray | float = 0.0) -> tuple[float, list[float], list[float]]:
        """As `set_load` takes it: the mass, its centre in the flange's frame, and its tensor about that."""
        total = self._tool + held
        if (mass := float(total[3, 3])) <= 0:
            return 0.0, [0.0] * 3, [0.0] * 9
        centre = total[:3, 3] / mass
        spreads, axes = np.linalg.eigh(total[:3, :3] - mass * np.outer(centre, centre))
        spreads = spreads.clip(_MIN_MOMENT)
        return mass, centre.tolist(), (axes * (spreads.sum() - spreads) @ axes.T).ravel().tolist()


def _moments(mass: float, first_moment: FloatArray, tensor: FloatArray) -> FloatArray:
    moments = np.full((4, 4), mass)
    moments[:3, :3] = np.trace(tensor) / 2 * np.eye(3) - tensor
    moments[:3, 3] = moments[3, :3] = first_moment
    return moments
