# An SO-101 carries a cube round a wall: cspace pick examples/carry.yaml -o carry.gif
version: 1
robot: so101
scene:
  table: {box: [1.2, 1.2, 0.04], at: [0.2, 0, -0.02]}
  wall: {box: [20mm, 200mm, 160mm], at: [0.26, 0, 0.08]}
  cube: {box: [25mm, 25mm, 25mm], at: [0.22, 0.17, 12.5mm]}
start: [0, -1, 0.6, 1, 0, 0.6]
pick: {object: cube, to: [0.22, -0.17, 12.5mm]}
