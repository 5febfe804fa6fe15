# Two simulated SO-101s: cspace teleop start examples/teleop/arms.yaml --leader left --duration 2s
# For a real one, write: {robot: so101, driver: feetech, options: {port: /dev/ttyACM0}, calibration: my_arm}
version: 1
arms:
  left: {robot: so101, driver: sim, options: {start: [0, 30deg, 0, 50deg, 0, 0]}}
  right: {robot: so101, driver: sim, options: {start: [0, -98deg, 61deg, 50deg, 0, 0]}, tool: gripper_frame_link}
scene:
  table: {box: [1.2, 1.2, 0.04], at: [0.2, 0, -0.02]}
  wall: {box: [20mm, 200mm, 160mm], at: [0.26, 0, 0.08]}
mapping: {mirror: true}
max_velocity: 90deg/s
