import numpy as np
import pytest

import planners


@pytest.mark.parametrize(("degrees", "duration", "peak"), [(90, 2.0, 60.0), (20, 0.8165, 48.99)])
def test_textbook_trapezoids(degrees, duration, peak):
    trajectory = planners.trapezoid(np.radians([[0], [degrees]]), np.radians(60), np.radians(120))
    assert trajectory.duration == pytest.approx(duration, abs=1e-4)
    assert np.degrees(trajectory.at(trajectory.duration / 2, 1)) == pytest.approx([peak], abs=0.01)


def test_joints_start_and_stop_together_on_the_line():
    trajectory = planners.trapezoid([[0, 0, 5], [2, -0.5, 5]], [1, 0.1, 1], [0.5, 9, 1])
    _, q, speeds, accelerations = trajectory.sample(100)
    np.testing.assert_allclose(q[:, 1], -q[:, 0] / 4, atol=1e-12)
    assert np.abs(speeds).max(axis=0) == pytest.approx([0.4, 0.1, 0])
    assert np.abs(accelerations).max(axis=0) == pytest.approx([0.5, 0.125, 0])
