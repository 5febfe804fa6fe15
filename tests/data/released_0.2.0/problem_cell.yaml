version: 1
robot:
  source: ur5e
  with_tool: {shapes: {cylinder: {radius: 4cm, length: 12cm}, at: [0, 0, 6cm]}, tcp: [0, 0, 12cm], mass: 0.8}
  mounted_on: {robot: {rail: {length: 2, axis: [0, 1, 0]}}, at: [0, 0, 0.1]}
scene:
  post: {box: [0.1, 0.1, 0.9], at: [0.35, 0.5, 0.45]}
path: {poses: poses.csv, tool_speed: 50mm/s}
