version: 1
robot: so101
scene:
  table: {box: [1.2, 1.2, 0.04], at: [0.2, 0, -0.02]}
  cube: {box: [25mm, 25mm, 25mm], at: [0.22, 0.17, 0.0125]}
start: [0, -1, 0.6, 1, 0, 0.6]
pick: {object: cube, to: [0.22, 0.05, 0.0125], retries: 2}
