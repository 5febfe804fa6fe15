"""Moving a real arm: playing programs and picks, guarding them, homing, teleoperation and touch."""
