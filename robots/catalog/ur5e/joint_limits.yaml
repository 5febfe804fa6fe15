# Universal Robots' description gives no limits on acceleration or jerk. These are our own cautious choice.
joint_limits:
  shoulder_pan_joint: {has_acceleration_limits: true, max_acceleration: 5, has_jerk_limits: true, max_jerk: 100}
  shoulder_lift_joint: {has_acceleration_limits: true, max_acceleration: 5, has_jerk_limits: true, max_jerk: 100}
  elbow_joint: {has_acceleration_limits: true, max_acceleration: 5, has_jerk_limits: true, max_jerk: 100}
  wrist_1_joint: {has_acceleration_limits: true, max_acceleration: 5, has_jerk_limits: true, max_jerk: 100}
  wrist_2_joint: {has_acceleration_limits: true, max_acceleration: 5, has_jerk_limits: true, max_jerk: 100}
  wrist_3_joint: {has_acceleration_limits: true, max_acceleration: 5, has_jerk_limits: true, max_jerk: 100}
