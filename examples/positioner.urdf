<robot name="positioner">
  <link name="stand"/>
  <link name="cradle"/>
  <link name="plate">
    <collision>
      <origin xyz="0 0 -0.01"/>
      <geometry><cylinder radius="0.12" length="0.02"/></geometry>
    </collision>
  </link>
  <joint name="tilt" type="revolute">
    <parent link="stand"/>
    <child link="cradle"/>
    <axis xyz="1 0 0"/>
    <limit lower="-1.6" upper="1.6" velocity="1.5" effort="500"/>
  </joint>
  <joint name="turn" type="revolute">
    <parent link="cradle"/>
    <child link="plate"/>
    <axis xyz="0 0 1"/>
    <limit lower="-7" upper="7" velocity="2" effort="500"/>
  </joint>
</robot>
