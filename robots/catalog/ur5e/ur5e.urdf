<robot name="ur5e">
  <!-- Written by scripts/make_catalog.py. NOTICE credits the source. -->
  <link name="world" />
  <link name="base_link" />
  <link name="base_link_inertia">
    <inertial>
      <origin xyz="0 0 0" />
      <mass value="4" />
      <inertia ixx="0.00443333156" iyy="0.00443333156" izz="0.0072" ixy="0" ixz="0" iyz="0" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="base_link_inertia.ply" />
      </geometry>
    </collision>
  </link>
  <link name="shoulder_link">
    <inertial>
      <origin xyz="0 -0.00193 -0.02561" />
      <mass value="3.761" />
      <inertia ixx="0.0070021" iyy="0.00657286" izz="0.00648091" ixy="1.053e-05" ixz="7.3e-07" iyz="-0.00049994" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="shoulder_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="upper_arm_link">
    <inertial>
      <origin xyz="-0.2125 0 0.11336" />
      <mass value="8.058" />
      <inertia ixx="0.01505885" iyy="0.33388086" izz="0.33247207" ixy="-5.4e-05" ixz="5.63e-06" iyz="-1.81e-06" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="upper_arm_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="forearm_link">
    <inertial>
      <origin xyz="-0.2422 0 0.0265" />
      <mass value="2.846" />
      <inertia ixx="0.00399632" iyy="0.07879254" izz="0.0784851" ixy="-1.365e-05" ixz="0.00137272" iyz="-6.6e-06" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="forearm_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="wrist_1_link">
    <inertial>
      <origin xyz="0 -0.01634 -0.0018" />
      <mass value="1.37" />
      <inertia ixx="0.00165491" iyy="0.00126279" izz="0.00135962" ixy="4.38e-06" ixz="-2.82e-06" iyz="-0.00010157" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="wrist_1_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="wrist_2_link">
    <inertial>
      <origin xyz="0 0.016339999999 -0.0018" />
      <mass value="1.3" />
      <inertia ixx="0.00135617" iyy="0.00096614" izz="0.00127827" ixy="4.44e-06" ixz="2.74e-06" iyz="5.048e-05" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="wrist_2_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="wrist_3_link">
    <inertial>
      <origin xyz="0 0 -0.001159000001" />
      <mass value="0.365" />
      <inertia ixx="0.00018694" iyy="0.00018908" izz="0.00025756" ixy="6e-08" ixz="-1.7e-07" iyz="-9.2e-07" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="wrist_3_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="ft_frame" />
  <link name="flange" />
  <link name="tool0" />
  <link name="base" />
  <joint name="base_joint" type="fixed">
    <parent link="world" />
    <child link="base_link" />
    <origin xyz="0 0 0" rpy="0 0 0" />
  </joint>
  <joint name="base_link-base_link_inertia" type="fixed">
    <parent link="base_link" />
    <child link="base_link_inertia" />
    <origin xyz="0 0 0" rpy="0 0 3.14159265359" />
  </joint>
  <joint name="shoulder_pan_joint" type="revolute">
    <parent link="base_link_inertia" />
    <child link="shoulder_link" />
    <origin xyz="0 0 0.1625" rpy="0 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-6.28318530718" upper="6.28318530718" velocity="3.14159265359" effort="150" />
  </joint>
  <joint name="shoulder_lift_joint" type="revolute">
    <parent link="shoulder_link" />
    <child link="upper_arm_link" />
    <origin xyz="0 0 0" rpy="1.570796327 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-6.28318530718" upper="6.28318530718" velocity="3.14159265359" effort="150" />
  </joint>
  <joint name="elbow_joint" type="revolute">
    <parent link="upper_arm_link" />
    <child link="forearm_link" />
    <origin xyz="-0.425 0 0" rpy="0 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-3.14159265359" upper="3.14159265359" velocity="3.14159265359" effort="150" />
  </joint>
  <joint name="wrist_1_joint" type="revolute">
    <parent link="forearm_link" />
    <child link="wrist_1_link" />
    <origin xyz="-0.3922 0 0.1333" rpy="0 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-6.28318530718" upper="6.28318530718" velocity="3.14159265359" effort="28" />
  </joint>
  <joint name="wrist_2_joint" type="revolute">
    <parent link="wrist_1_link" />
    <child link="wrist_2_link" />
    <origin xyz="0 -0.0997 -2e-11" rpy="1.570796327 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-6.28318530718" upper="6.28318530718" velocity="3.14159265359" effort="28" />
  </joint>
  <joint name="wrist_3_joint" type="revolute">
    <parent link="wrist_2_link" />
    <child link="wrist_3_link" />
    <origin xyz="0 0.0996 -2e-11" rpy="-1.570796327 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-6.28318530718" upper="6.28318530718" velocity="3.14159265359" effort="28" />
  </joint>
  <joint name="wrist_3_link-ft_frame" type="fixed">
    <parent link="wrist_3_link" />
    <child link="ft_frame" />
    <origin xyz="0 0 0" rpy="3.14159265359 0 0" />
  </joint>
  <joint name="wrist_3-flange" type="fixed">
    <parent link="wrist_3_link" />
    <child link="flange" />
    <origin xyz="0 0 0" rpy="-1.5707963268 -1.5707963268 0" />
  </joint>
  <joint name="flange-tool0" type="fixed">
    <parent link="flange" />
    <child link="tool0" />
    <origin xyz="0 0 0" rpy="1.5707963268 0 1.5707963268" />
  </joint>
  <joint name="base_link-base_fixed_joint" type="fixed">
    <parent link="base_link" />
    <child link="base" />
    <origin xyz="0 0 0" rpy="0 0 3.14159265359" />
  </joint>
</robot>
