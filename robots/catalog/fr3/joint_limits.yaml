# The arm's figures are those of Franka's control interface. The finger's are our own cautious choice.
# That interface allows a joint no speed at the very ends of its range. So each range ends where libfranka's
# rate_limiting.h still allows 0.02 rad/s, which is up to 0.16 rad short of the URDF's.
joint_limits:
  fr3_joint1:
    {min_position: -2.741, max_position: 2.741,
     has_acceleration_limits: true, max_acceleration: 10, has_jerk_limits: true, max_jerk: 5000}
  fr3_joint2:
    {min_position: -1.782, max_position: 1.782,
     has_acceleration_limits: true, max_acceleration: 10, has_jerk_limits: true, max_jerk: 5000}
  fr3_joint3:
    {min_position: -2.893, max_position: 2.893,
     has_acceleration_limits: true, max_acceleration: 10, has_jerk_limits: true, max_jerk: 5000}
  fr3_joint4:
    {min_position: -3.035, max_position: -0.159,
     has_acceleration_limits: true, max_acceleration: 10, has_jerk_limits: true, max_jerk: 5000}
  fr3_joint5:
    {min_position: -2.806, max_position: 2.806,
     has_acceleration_limits: true, max_acceleration: 10, has_jerk_limits: true, max_jerk: 5000}
  fr3_joint6:
    {min_position: 0.554, max_position: 4.507,
     has_acceleration_limits: true, max_acceleration: 10, has_jerk_limits: true, max_jerk: 5000}
  fr3_joint7:
    {min_position: -3.015, max_position: 3.015,
     has_acceleration_limits: true, max_acceleration: 10, has_jerk_limits: true, max_jerk: 5000}
  fr3_finger_joint1: {has_acceleration_limits: true, max_acceleration: 1, has_jerk_limits: true, max_jerk: 50}
