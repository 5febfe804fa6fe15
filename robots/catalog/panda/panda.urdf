<robot name="panda">
  <!-- Written by scripts/make_catalog.py. NOTICE credits the source. -->
  <link name="panda_link0">
    <inertial>
      <origin xyz="-0.0172 0.0004 0.0745" />
      <mass value="2.3966" />
      <inertia ixx="0.009" iyy="0.0115" izz="0.0085" ixy="0" ixz="0.002" iyz="0" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link0.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link1">
    <inertial>
      <origin xyz="0.00033 -0.02204 -0.04762" />
      <mass value="2.7907" />
      <inertia ixx="0.01564782655" iyy="0.01439883526" izz="0.00500443991" ixy="5.31236e-06" ixz="-3.676721e-05" iyz="-0.00248480843" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link1.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link2">
    <inertial>
      <origin xyz="0.00038 -0.09211 0.01908" />
      <mass value="2.542" />
      <inertia ixx="0.01662427728" iyy="0.00462501261" izz="0.01545124526" ixy="3.086077e-05" ixz="8.3594e-06" iyz="0.0035589983" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link2.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link3">
    <inertial>
      <origin xyz="0.05152 0.016959999998 -0.02971" />
      <mass value="2.2513" />
      <inertia ixx="0.00631741992" iyy="0.00866285493" izz="0.00657804051" ixy="0.00097309955" ixz="0.00292525834" iyz="0.00093469224" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link3.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link4">
    <inertial>
      <origin xyz="-0.05113 0.05825 0.016980000001" />
      <mass value="2.2037" />
      <inertia ixx="0.00784585566" iyy="0.00649543136" izz="0.01003079917" ixy="-0.00339591957" ixz="0.00158704074" iyz="-0.00181477884" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link4.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link5">
    <inertial>
      <origin xyz="-5e-05 0.0373 -0.0928" />
      <mass value="2.2855" />
      <inertia ixx="0.02297014781" iyy="0.02095060919" izz="0.00430606551" ixy="-9.49345e-06" ixz="-2.063156e-05" iyz="0.00382345782" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link5.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link6">
    <inertial>
      <origin xyz="0.06572 -0.00371 0.00153" />
      <mass value="1.353" />
      <inertia ixx="0.00087964522" iyy="0.00277796968" izz="0.00286701969" ixy="-0.00021487814" ixz="-0.00011911662" iyz="1.274322e-05" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link6.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link7">
    <inertial>
      <origin xyz="0.00089 -0.00044 0.05491" />
      <mass value="0.35973" />
      <inertia ixx="0.00019541063" iyy="0.00019210361" izz="0.00017936256" ixy="1.65231e-06" ixz="1.48826e-06" iyz="-1.31132e-06" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link7.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link8">
    <inertial>
      <origin xyz="0 0 0" />
      <mass value="0" />
      <inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0" />
    </inertial>
  </link>
  <link name="panda_hand">
    <inertial>
      <origin xyz="-3.7600001e-05 0.011912800001 0.020726" />
      <mass value="0.6544" />
      <inertia ixx="0.00186" iyy="0.0003" izz="0.00174" ixy="0" ixz="0" iyz="-2e-05" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_hand.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_hand_tcp">
    <inertial>
      <origin xyz="0 0 0" />
      <mass value="0" />
      <inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0" />
    </inertial>
  </link>
  <link name="panda_leftfinger">
    <inertial>
      <origin xyz="-1e-12 0.015285000001 0.0219675" />
      <mass value="0.0291" />
      <inertia ixx="8.49e-06" iyy="8.53e-06" izz="1.77e-06" ixy="0" ixz="0" iyz="-1.06e-06" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_leftfinger.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_rightfinger">
    <inertial>
      <origin xyz="-1e-12 -0.015284999999 0.0219675" />
      <mass value="0.0291" />
      <inertia ixx="8.49e-06" iyy="8.53e-06" izz="1.77e-06" ixy="0" ixz="0" iyz="1.06e-06" />
    </inertial>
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
    <limit lower="-2.8973" upper="2.8973" velocity="2.175" effort="87" />
  </joint>
  <joint name="panda_joint2" type="revolute">
    <parent link="panda_link1" />
    <child link="panda_link2" />
    <origin xyz="0 0 0" rpy="-1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-1.7628" upper="1.7628" velocity="2.175" effort="87" />
  </joint>
  <joint name="panda_joint3" type="revolute">
    <parent link="panda_link2" />
    <child link="panda_link3" />
    <origin xyz="0 -0.316 0" rpy="1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-2.8973" upper="2.8973" velocity="2.175" effort="87" />
  </joint>
  <joint name="panda_joint4" type="revolute">
    <parent link="panda_link3" />
    <child link="panda_link4" />
    <origin xyz="0.0825 0 0" rpy="1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-3.0718" upper="-0.0698" velocity="2.175" effort="87" />
  </joint>
  <joint name="panda_joint5" type="revolute">
    <parent link="panda_link4" />
    <child link="panda_link5" />
    <origin xyz="-0.0825 0.384 0" rpy="-1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-2.8973" upper="2.8973" velocity="2.61" effort="12" />
  </joint>
  <joint name="panda_joint6" type="revolute">
    <parent link="panda_link5" />
    <child link="panda_link6" />
    <origin xyz="0 0 0" rpy="1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-0.0175" upper="3.7525" velocity="2.61" effort="12" />
  </joint>
  <joint name="panda_joint7" type="revolute">
    <parent link="panda_link6" />
    <child link="panda_link7" />
    <origin xyz="0.088 0 0" rpy="1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-2.8973" upper="2.8973" velocity="2.61" effort="12" />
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
    <limit lower="0" upper="0.04" velocity="0.2" effort="100" />
  </joint>
  <joint name="panda_finger_joint2" type="prismatic">
    <parent link="panda_hand" />
    <child link="panda_rightfinger" />
    <origin xyz="0 0 0.0584" rpy="0 0 0" />
    <axis xyz="0 -1 0" />
    <limit velocity="0.2" effort="100" />
    <mimic multiplier="1" offset="0" joint="panda_finger_joint1" />
  </joint>
</robot>
