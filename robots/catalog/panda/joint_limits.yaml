# The arm's figures are those of Franka's control interface. The finger's are our own cautious choice.
joint_limits:
  panda_joint1: {has_acceleration_limits: true, max_acceleration: 15, has_jerk_limits: true, max_jerk: 7500}
  panda_joint2: {has_acceleration_limits: true, max_acceleration: 7.5, has_jerk_limits: true, max_jerk: 3750}
  panda_joint3: {has_acceleration_limits: true, max_acceleration: 10, has_jerk_limits: true, max_jerk: 5000}
  panda_joint4: {has_acceleration_limits: true, max_acceleration: 12.5, has_jerk_limits: true, max_jerk: 6250}
  panda_joint5: {has_acceleration_limits: true, max_acceleration: 15, has_jerk_limits: true, max_jerk: 7500}
  panda_joint6: {has_acceleration_limits: true, max_acceleration: 20, has_jerk_limits: true, max_jerk: 10000}
  panda_joint7: {has_acceleration_limits: true, max_acceleration: 20, has_jerk_limits: true, max_jerk: 10000}
  panda_finger_joint1: {has_acceleration_limits: true, max_acceleration: 1, has_jerk_limits: true, max_jerk: 50}
