# A Panda carries a rod through named poses: cspace plan examples/waypoints.yaml -o waypoints.json
version: 1
robot: panda
scene:
  table: {box: [1.5, 1.5, 0.04], at: [0.3, 0, -0.02]}
  screen: {prism: {corners: [[0.2, -0.02], [0.7, -0.02], [0.7, 0.02], [0.2, 0.02]], height: 0.35}}
  rod: {cylinder: {radius: 10mm, length: 200mm}, at: [0.217, -0.217, 0.41]}
hold: {rod: }
start: [-45deg, -45deg, 0, -135deg, 0, 90deg, 45deg, 10mm]
waypoints:
  - {name: show, joints: {panda_joint1: 45deg}, pause: 0.5s}
  - {name: back, joints: {panda_joint1: -45deg}}
profile: jerk_limited
speed: 0.5
