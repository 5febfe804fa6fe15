# What an STS3215 servo can follow with the arm's weight on it. Unloaded, the 12 V model turns at about 4.7 rad/s.
# The effort is the 7.4 V model's stall torque at 6 V, 16.5 kg cm. The 12 V model has 30 kg cm, or 2.9 N m.
joint_limits:
  shoulder_pan: &servo
    has_velocity_limits: true
    max_velocity: 2.0
    has_acceleration_limits: true
    max_acceleration: 5.0
    has_jerk_limits: true
    max_jerk: 100.0
    has_effort_limits: true
    max_effort: 1.6
  shoulder_lift: *servo
  elbow_flex: *servo
  wrist_flex: *servo
  wrist_roll: *servo
  gripper: *servo
