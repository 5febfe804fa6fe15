<?xml version="1.0"?>
<robot name="scara">
  <link name="column">
    <collision><origin xyz="0 0 0.2"/><geometry><cylinder radius="0.06" length="0.4"/></geometry></collision>
  </link>
  <link name="upper_arm">
    <collision><origin xyz="0.15 0 0"/><geometry><box size="0.38 0.08 0.05"/></geometry></collision>
  </link>
  <link name="forearm">
    <collision><origin xyz="0.125 0 0"/><geometry><box size="0.31 0.06 0.04"/></geometry></collision>
  </link>
  <link name="quill">
    <collision><origin xyz="0 0 0.15"/><geometry><cylinder radius="0.01" length="0.3"/></geometry></collision>
  </link>
  <joint name="shoulder" type="revolute">
    <parent link="column"/><child link="upper_arm"/>
    <origin xyz="0 0 0.425"/><axis xyz="0 0 1"/>
    <limit lower="-2.4" upper="2.4" velocity="3" effort="40"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/>
    <origin xyz="0.3 0 0.05"/><axis xyz="0 0 1"/>
    <limit lower="-2.5" upper="2.5" velocity="4" effort="20"/>
  </joint>
  <joint name="plunge" type="prismatic">
    <parent link="forearm"/><child link="quill"/>
    <origin xyz="0.25 0 -0.05"/><axis xyz="0 0 -1"/>
    <limit lower="0" upper="0.22" velocity="0.8" effort="100"/>
  </joint>
</robot>
