version: 1
arms:
  left: {robot: so101, driver: sim, options: {start: [0, -90deg, 61deg, 50deg, 0, 0]}}
  right: {robot: so101, driver: sim, options: {start: [0, -98deg, 61deg, 50deg, 0, 0]}, margin: 8mm}
scene:
  table: {box: [1.2, 1.2, 0.04], at: [0.2, 0, -0.02]}
margins: {table: 6mm}
mapping: {mirror: true, scale: 0.5, anchored: true}
max_velocity: 90deg/s
