# A robot from its own URDF moves between two trays: cspace plan examples/scara.yaml -o scara.csv
version: 1
robot:
  source: scara.urdf
  # A URDF holds no acceleration limits.
  max_acceleration: {shoulder: 6, elbow: 8, plunge: 3}
margin: 10mm
scene:
  divider: {box: [0.4, 0.02, 0.3], at: [0.45, 0, 0.15]}
  lamp: {cylinder: {radius: 20mm, length: 0.8}, at: [0.52, 0.05, 0.4]}
start: [-70deg, 40deg, 200mm]
goal: [45deg, 40deg, 200mm]
