"""However the public calls are chained, whatever carries a proof passes `verify` and an independent oracle."""

from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from benchmarks.chains import STEPS, Chain
from benchmarks.soak_worlds import ARMS, make_arm


def test_whatever_carries_a_proof_is_sound(tmp_path):
    arms, counts = {kind: make_arm(kind, 0, tmp_path) for kind in ARMS}, Counter()

    class Machine(RuleBasedStateMachine):
        @initialize(kind=st.sampled_from(ARMS), seed=st.integers(0, 2**32))
        def begin(self, kind, seed):
            self.chain = Chain(arms[kind], seed, tmp_path)
            self.chain.counts = counts
            self.chain.step("plan")

        @rule(name=st.sampled_from(list(STEPS)))
        def step(self, name):
            self.chain.step(name)

    run_state_machine_as_test(Machine, settings=settings(max_examples=25, stateful_step_count=40))
    made = ("plan", "plan_through", "plan_line", "plan_pick", "follow", "scaled", "braking", "then", "load", "verify")
    assert all(
        counts[how]
        for how in (
            *made,
            "follow_poses",
            "plan_program",
            "blend",
            "with an exemption",
            "with a relief",
            "within efforts",
        )
    ), counts
