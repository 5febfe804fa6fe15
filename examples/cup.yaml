# A UR5e takes a full cup to a point beyond a screen: cspace plan examples/cup.yaml -o cup.csv
version: 1
robot: ur5e
scene:
  table: {box: [2, 2, 0.04], at: [0, 0, -0.02]}
  screen: {box: [0.5, 0.02, 0.6], at: [0.55, 0, 0.3]}
cone: {direction: [0, 0, -1], angle: 5deg}
start: [-60deg, -90deg, 110deg, -110deg, -90deg, 0]
goal: {at: [0.4, 0.4, 0.2], direction: [0, 0, -1]}
