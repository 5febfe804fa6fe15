"""How an FR3's controller judges a stream of joint positions, as libfranka's manual and rate_limiting.h describe it."""

import numpy as np

READY = np.array([0, -0.3, 0, -2.0, 0, 1.8, 0.785])
SPEED = np.array([2.62, 2.62, 2.62, 2.62, 5.26, 4.18, 5.26])
ACCELERATION, JERK, CYCLE, EPSILON = 10.0, 5000.0, 1e-3, 1e-3
_OFFSET, _FACTOR = np.array([[0.3, 0.2, 0.2, 0.3, 0.35, 0.35, 0.35], [12, 5.17, 7, 8, 34, 11, 34]])
_LOW = np.array([-2.7501, -1.7918, -2.9065, -3.0481, -2.8101, 0.54092, -3.0196])
_HIGH = np.array([2.7501, 1.7918, 2.9065, -0.1458, 2.8101, 4.5205, 3.0196])
# From system 5.9 on the arm sends its own, as franky-sim does.
_SENT_OFFSET = np.array([0.652, 0.25, 0.2005, 0.3542, 0.5738, 0.4885, 0.4592])
_SENT_LOW = np.array([-2.9007, -1.8361, -2.9007, -3.077, -2.8763, 0.4398, -3.0508])
_SENT_HIGH = np.array([2.9007, 1.8361, 2.9007, -0.1169, 2.8763, 4.6216, 3.0508])


def shares(q, qd, qdd, qddd):
    """Of the limits on speed, acceleration and jerk: the most that any joint uses, in one state or in rows of them."""
    allowed = SPEED
    for low, high, offset in ((_LOW, _HIGH, _OFFSET), (_SENT_LOW, _SENT_HIGH, _SENT_OFFSET)):
        allowed = np.minimum(allowed, np.sqrt(_FACTOR * np.where(qd > 0, high - q, q - low).clip(0)) - offset)
    allowed = (allowed - EPSILON).clip(1e-9)
    limits = (qd, allowed), (qdd, ACCELERATION - EPSILON), (qddd, JERK - EPSILON)
    return np.array([(np.abs(rate) / limit).max() for rate, limit in limits])


def shares_of(commands):
    """For one command a cycle, from rest to rest."""
    q = np.pad(commands, ((3, 3), (0, 0)), "edge")
    return shares(q[3:], *(np.diff(q, order, axis=0)[3 - order :] / CYCLE**order for order in (1, 2, 3)))


class Control:
    def __init__(self, q):
        self.q, self.qd, self.qdd = np.array(q, float), np.zeros(7), np.zeros(7)
        self.peaks, self._since_miss = np.zeros(3), 100

    def take(self, command):
        """Gives the name of the reflex, if there is one."""
        qd = (command - self.q) / CYCLE
        qdd = (qd - self.qd) / CYCLE
        used = shares(np.array(command), qd, qdd, (qdd - self.qdd) / CYCLE)
        self.q, self.qd, self.qdd, self.peaks = np.array(command), qd, qdd, np.maximum(self.peaks, used)
        self._since_miss += 1
        names = "velocity_limits_violation", "velocity_discontinuity", "acceleration_discontinuity"
        return f"joint_motion_generator_{names[used.argmax()]}" if used.max() > 1 else None

    def miss(self):
        self.qd = self.qd + self.qdd * CYCLE
        self.q, self._since_miss = self.q + self.qd * CYCLE, 0

    @property
    def success_rate(self):
        return 0.99 if self._since_miss < 100 else 1.0

    def report(self):
        """q_d, dq_d and ddq_d, which are sent in single precision."""
        return np.array([self.q, self.qd, self.qdd], np.float32).tolist()
