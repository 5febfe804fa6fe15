<robot name="panda">
  <!-- Written by scripts/make_catalog.py. NOTICE credits the source. -->
  <link name="panda_link0">
    <collision>
      <geometry>
        <mesh filename="panda_link0.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link1">
    <collision>
      <geometry>
        <mesh filename="panda_link1.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link2">
    <collision>
      <geometry>
        <mesh filename="panda_link2.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link3">
    <collision>
      <geometry>
        <mesh filename="panda_link3.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link4">
    <collision>
      <geometry>
        <mesh filename="panda_link4.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link5">
    <collision>
      <geometry>
        <mesh filename="panda_link5.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link6">
    <collision>
      <geometry>
        <mesh filename="panda_link6.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link7">
    <collision>
      <geometry>
        <mesh filename="panda_link7.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link8" />
  <link name="panda_hand">
    <collision>
      <geometry>
        <mesh filename="panda_hand.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_hand_tcp" />
  <link name="panda_leftfinger">
    <collision>
      <geometry>
        <mesh filename="panda_leftfinger.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_rightfinger">
    <collision>
      <geometry>
        <mesh filename="panda_rightfinger.ply" />
      </geometry>
    </collision>
  </link>
  <joint name="panda_joint1" type="revolute">
    <parent link="panda_link0" />
    <child link="panda_link1" />
    <origin xyz="0 0 0.333" rpy="0 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-2.8973" upper="2.8973" velocity="2.175" effort="0" />
  </joint>
  <joint name="panda_joint2" type="revolute">
    <parent link="panda_link1" />
    <child link="panda_link2" />
    <origin xyz="0 0 0" rpy="-1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-1.7628" upper="1.7628" velocity="2.175" effort="0" />
  </joint>
  <joint name="panda_joint3" type="revolute">
    <parent link="panda_link2" />
    <child link="panda_link3" />
    <origin xyz="0 -0.316 0" rpy="1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-2.8973" upper="2.8973" velocity="2.175" effort="0" />
  </joint>
  <joint name="panda_joint4" type="revolute">
    <parent link="panda_link3" />
    <child link="panda_link4" />
    <origin xyz="0.0825 0 0" rpy="1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-3.0718" upper="-0.0698" velocity="2.175" effort="0" />
  </joint>
  <joint name="panda_joint5" type="revolute">
    <parent link="panda_link4" />
    <child link="panda_link5" />
    <origin xyz="-0.0825 0.384 0" rpy="-1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-2.8973" upper="2.8973" velocity="2.61" effort="0" />
  </joint>
  <joint name="panda_joint6" type="revolute">
    <parent link="panda_link5" />
    <child link="panda_link6" />
    <origin xyz="0 0 0" rpy="1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-0.0175" upper="3.7525" velocity="2.61" effort="0" />
  </joint>
  <joint name="panda_joint7" type="revolute">
    <parent link="panda_link6" />
    <child link="panda_link7" />
    <origin xyz="0.088 0 0" rpy="1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-2.8973" upper="2.8973" velocity="2.61" effort="0" />
  </joint>
  <joint name="panda_joint8" type="fixed">
    <parent link="panda_link7" />
    <child link="panda_link8" />
    <origin xyz="0 0 0.107" rpy="0 0 0" />
  </joint>
  <joint name="panda_hand_joint" type="fixed">
    <parent link="panda_link8" />
    <child link="panda_hand" />
    <origin xyz="0 0 0" rpy="0 0 -0.785398163397" />
  </joint>
  <joint name="panda_hand_tcp_joint" type="fixed">
    <parent link="panda_hand" />
    <child link="panda_hand_tcp" />
    <origin xyz="0 0 0.1034" rpy="0 0 0" />
  </joint>
  <joint name="panda_finger_joint1" type="prismatic">
    <parent link="panda_hand" />
    <child link="panda_leftfinger" />
    <origin xyz="0 0 0.0584" rpy="0 0 0" />
    <axis xyz="0 1 0" />
    <limit lower="0" upper="0.04" velocity="0.2" effort="0" />
  </joint>
  <joint name="panda_finger_joint2" type="prismatic">
    <parent link="panda_hand" />
    <child link="panda_rightfinger" />
    <origin xyz="0 0 0.0584" rpy="0 0 0" />
    <axis xyz="0 -1 0" />
    <limit velocity="0.2" effort="0" />
    <mimic multiplier="1" offset="0" joint="panda_finger_joint1" />
  </joint>
</robot>
