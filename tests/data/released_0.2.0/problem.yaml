version: 1
robot: so101
scene:
  table: {box: [1.2, 1.2, 0.04], at: [0.2, 0, -0.02]}
  wall: {box: [20mm, 200mm, 160mm], at: [0.26, 0, 0.08]}
self_margin: 0
margins: {wall: 15mm, gripper_link: {table: 1mm}}
start: {shoulder_lift: -98deg, elbow_flex: 61deg, wrist_flex: 50deg}
goal: {shoulder_pan: 60deg, shoulder_lift: 0, elbow_flex: 0}
profile: trapezoid
speed: 0.5
seed: 3
timeout: 30s
