<robot name="panda">
  <!-- Written by scripts/make_catalog.py. NOTICE credits the source. -->
  <link name="panda_link0">
    <inertial>
      <origin xyz="-0.041018 -0.00014 0.049974" />
      <mass value="0.629769" />
      <inertia ixx="0.00315" iyy="0.00388" izz="0.004285" ixy="8.2904e-07" ixz="0.00015" iyz="8.2299e-06" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link0.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link1">
    <inertial>
      <origin xyz="0.003875 0.002081 -0.04762" />
      <mass value="4.970684" />
      <inertia ixx="0.70337" iyy="0.70661" izz="0.009117" ixy="-0.000139" ixz="0.006772" iyz="0.019169" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link1.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link2">
    <inertial>
      <origin xyz="-0.003141 -0.02872 0.003495" />
      <mass value="0.646926" />
      <inertia ixx="0.007962" iyy="0.02811" izz="0.025995" ixy="-0.003925" ixz="0.010254" iyz="0.000704" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link2.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link3">
    <inertial>
      <origin xyz="0.027518 0.039252 -0.066502" />
      <mass value="3.228604" />
      <inertia ixx="0.037242" iyy="0.036155" izz="0.01083" ixy="-0.004761" ixz="-0.011396" iyz="-0.012805" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link3.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link4">
    <inertial>
      <origin xyz="-0.05317 0.104419 0.027454" />
      <mass value="3.587895" />
      <inertia ixx="0.025853" iyy="0.019552" izz="0.028323" ixy="0.007796" ixz="-0.001332" iyz="0.008641" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link4.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link5">
    <inertial>
      <origin xyz="-0.011953 0.041065 -0.038437" />
      <mass value="1.225946" />
      <inertia ixx="0.035549" iyy="0.029474" izz="0.008627" ixy="-0.002117" ixz="-0.004037" iyz="0.000229" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link5.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link6">
    <inertial>
      <origin xyz="0.060149 -0.014117 -0.010517" />
      <mass value="1.666555" />
      <inertia ixx="0.001964" iyy="0.004354" izz="0.005433" ixy="0.000109" ixz="-0.001158" iyz="0.000341" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_link6.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_link7">
    <inertial>
      <origin xyz="0.010517 -0.004252 0.061597" />
      <mass value="0.735522" />
      <inertia ixx="0.012516" iyy="0.010027" izz="0.004815" ixy="-0.000428" ixz="-0.001196" iyz="-0.000741" />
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
      <origin xyz="-0.01 0 0.03" />
      <mass value="0.73" />
      <inertia ixx="0.001" iyy="0.0025" izz="0.0017" ixy="0" ixz="0" iyz="0" />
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
      <origin xyz="0 0 0" />
      <mass value="0.015" />
      <inertia ixx="2.375e-06" iyy="2.375e-06" izz="7.5e-07" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="panda_leftfinger.ply" />
      </geometry>
    </collision>
  </link>
  <link name="panda_rightfinger">
    <inertial>
      <origin xyz="0 0 0" />
      <mass value="0.015" />
      <inertia ixx="2.375e-06" iyy="2.375e-06" izz="7.5e-07" ixy="0" ixz="0" iyz="0" />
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
