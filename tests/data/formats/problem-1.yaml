# The bundled SO-101 reaches over a wall: cspace plan examples/wall.yaml -o wall.csv
version: 1
robot: so101
scene:
  table: {box: [1.2, 1.2, 0.04], at: [0.2, 0, -0.02]}
  wall: {box: [20mm, 200mm, 160mm], at: [0.26, 0, 0.08]}
start: {shoulder_lift: -98deg, elbow_flex: 61deg, wrist_flex: 50deg}
goal: {shoulder_lift: 30deg, elbow_flex: -26deg}
