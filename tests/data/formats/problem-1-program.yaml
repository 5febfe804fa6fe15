# Each kind of step, and each of their keywords but for taught poses.
version: 1
robot: panda
scene:
  table: {box: [0.6, 1, 0.04], at: [0.55, 0, -0.02]}
  lid: {box: [0.1, 0.1, 0.01], at: [0.45, 0.2, 0.08]}
start: [0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0.04]
max_tool_speed: 1m/s
seed: 3
program:
  - edit_scene: {lid: null, cube: {box: [4cm, 4cm, 4cm], at: [0.45, 0.2, 0.02]}}
    name: delivery
  - pick: cube
    grasps: [{at: [0.45, 0.2, 0.025], rpy: [180deg, 0, 0]}]
    direction: [0, 0, -1]
    out_direction: [0, 0, 1]
    axis: [0, 0, 1]
    approach: 6cm
    in_speed: 20cm/s
    out_speed: 30cm/s
    tilt: 5deg
    mass: 0.1
    blend: 1cm
  - move: {any_of: [{at: [3, 0, 0]}, {at: [0.4, 0.1, 0.3], rpy: [180deg, 0, 0]}]}
    speed: 0.8
    max_tool_speed: 0.5m/s
  - output: {glue: on}
  - wait: 100ms
  - line: {at: [0.4, 0.05, 0.3], rpy: [180deg, 0, 0]}
    tool_speed: 10cm/s
    deviation: 2mm
    angle_deviation: 1deg
  - arc: {via: [0.43, 0.02, 0.3], at: [0.4, -0.01, 0.3], rpy: [180deg, 0, 0]}
  - output: {flow: 2.5}
  - path: {poses: [{at: [0.4, -0.01, 0.3]}, {at: [0.4, -0.05, 0.28]}], direction: [0, 0, -1]}
    name: bead
  - output: {glue: off}
  - place: cube
    to: {at: [0.45, -0.2, 0.02], rpy: [0, 0, 30deg]}
  - move: {panda_joint1: 10deg}
    joints: [panda_joint1]
