<robot name="linkage">
  <link name="base"/>
  <link name="crank">
    <collision><origin xyz="0.15 0 0" rpy="0 1.5707963 0"/><geometry><cylinder radius="0.01" length="0.3"/></geometry></collision>
  </link>
  <link name="coupler">
    <collision><origin xyz="0.1 0 0.03"/><geometry><box size="0.2 0.02 0.02"/></geometry></collision>
  </link>
  <link name="tip">
    <collision><geometry><sphere radius="0.02"/></geometry></collision>
  </link>
  <joint name="turn" type="revolute">
    <parent link="base"/><child link="crank"/><axis xyz="0 0 1"/>
    <limit lower="-2" upper="2" velocity="1" effort="1"/>
  </joint>
  <joint name="counterturn" type="revolute">
    <parent link="crank"/><child link="coupler"/><origin xyz="0.3 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-1.5" upper="1.5" velocity="1" effort="1"/>
    <mimic joint="turn" multiplier="-1" offset="0.1"/>
  </joint>
  <joint name="plunge" type="prismatic">
    <parent link="coupler"/><child link="tip"/><origin xyz="0.2 0 0"/><axis xyz="0 0 -1"/>
    <limit lower="0" upper="0.3" velocity="0.5" effort="1"/>
  </joint>
</robot>
