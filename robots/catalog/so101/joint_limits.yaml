# What an STS3215 servo can follow with the arm's weight on it. Unloaded, the 12 V model turns at about 4.7 rad/s.
joint_limits:
  shoulder_pan: &servo
    has_velocity_limits: true
    max_velocity: 2.0
    has_acceleration_limits: true
    max_acceleration: 5.0
    has_jerk_limits: true
    max_jerk: 100.0
  shoulder_lift: *servo
  elbow_flex: *servo
  wrist_flex: *servo
  wrist_roll: *servo
  gripper: *servo
