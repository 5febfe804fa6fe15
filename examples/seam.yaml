# A UR5e lays glue along the poses of a table, with its spin left free.
robot:
  source: ur5e
  with_tool: {shapes: {cylinder: {radius: 1cm, length: 10cm}, at: [0, 0, 5cm]}, tcp: [0, 0, 11cm]}
scene:
  table: {box: [2, 2, 0.04], at: [0, 0, -0.03]}
  panel: {box: [0.3, 0.3, 0.05], at: [0.5, 0, 0.015]}
start: [0, -90deg, 90deg, -90deg, -90deg, 0]
path:
  poses: seam.csv
  tool_speed: 30mm/s
