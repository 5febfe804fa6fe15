# A UR5e welds a straight seam and round a corner: cspace run examples/weld.yaml --driver sim
robot:
  source: ur5e
  with_tool: {shapes: {cylinder: {radius: 1cm, length: 10cm}, at: [0, 0, 5cm]}, tcp: [0, 0, 11cm]}
scene:
  table: {box: [2, 2, 0.04], at: [0, 0, -0.03]}
  plate: {box: [0.3, 0.3, 0.05], at: [0.5, 0, 0.015]}
start: &home [0, -90deg, 90deg, -90deg, -90deg, 0]
max_tool_speed: 0.5m/s
program:
  - {move: {at: [0.45, -0.05, 0.1], direction: &down [0, 0, -1]}, blend: 2cm}
  - {line: {at: [0.45, -0.05, 0.045], direction: *down}, tool_speed: 10cm/s, name: strike}
  - output: {arc: true}
  - wait: 0.3s
  - {line: {at: [0.45, 0.03, 0.045], direction: *down}, tool_speed: 50mm/s, blend: 2mm}
  - {arc: {via: [0.458787, 0.051213, 0.045], at: [0.48, 0.06, 0.045], direction: *down}, tool_speed: 50mm/s, name: seam}
  - output: {arc: false}
  - {line: {at: [0.48, 0.06, 0.1], direction: *down}, blend: 2cm}
  - move: *home
