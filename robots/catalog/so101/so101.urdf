<robot name="so101">
  <!-- Written by scripts/make_catalog.py. NOTICE credits the source. -->
  <link name="base_link">
    <inertial>
      <origin xyz="0.0137179 -5.19711e-05 0.0334843" />
      <mass value="0.147" />
      <inertia ixx="0.000114686" iyy="0.000136117" izz="0.000130364" ixy="-4.59787e-07" ixz="4.97151e-06" iyz="9.7528e-08" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="base_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="shoulder_link">
    <inertial>
      <origin xyz="-0.0307604 -1.66727e-05 -0.0252713" />
      <mass value="0.100006" />
      <inertia ixx="8.3759e-05" iyy="8.10403e-05" izz="2.39783e-05" ixy="7.5552e-08" ixz="-1.16342e-06" iyz="1.54663e-07" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="shoulder_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="upper_arm_link">
    <inertial>
      <origin xyz="-0.0898471 -0.00838224 0.0184089" />
      <mass value="0.103" />
      <inertia ixx="4.08002e-05" iyy="0.000147318" izz="0.000142487" ixy="-1.97819e-05" ixz="-4.0302e-08" iyz="8.973e-09" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="upper_arm_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="lower_arm_link">
    <inertial>
      <origin xyz="-0.0980701 0.00324376 0.0182831" />
      <mass value="0.104" />
      <inertia ixx="2.87438e-05" iyy="0.000159844" izz="0.00014529" ixy="7.41152e-06" ixz="1.26409e-06" iyz="-4.9019e-08" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="lower_arm_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="wrist_link">
    <inertial>
      <origin xyz="-0.000103312 -0.0386143 0.0281156" />
      <mass value="0.079" />
      <inertia ixx="3.68263e-05" iyy="2.5391e-05" izz="2.1e-05" ixy="1.7893e-08" ixz="-5.2813e-08" iyz="3.6412e-06" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="wrist_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="gripper_link">
    <inertial>
      <origin xyz="0.000213627 0.000245138 -0.025187" />
      <mass value="0.087" />
      <inertia ixx="2.75087e-05" iyy="4.33657e-05" izz="3.45059e-05" ixy="-3.35241e-07" ixz="-5.7352e-06" iyz="-5.1785e-08" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="gripper_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="gripper_frame_link">
    <inertial>
      <origin xyz="0 0 0" />
      <mass value="1e-09" />
      <inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0" />
    </inertial>
  </link>
  <link name="moving_jaw_so101_v1_link">
    <inertial>
      <origin xyz="-0.00157495 -0.0300244 0.0192755" />
      <mass value="0.012" />
      <inertia ixx="6.61427e-06" iyy="1.89032e-06" izz="5.28738e-06" ixy="-3.19807e-07" ixz="-5.907e-09" iyz="-1.09945e-07" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="moving_jaw_so101_v1_link.ply" />
      </geometry>
    </collision>
  </link>
  <joint name="shoulder_pan" type="revolute">
    <parent link="base_link" />
    <child link="shoulder_link" />
    <origin xyz="0.0388353 -8.977e-09 0.0624" rpy="3.14159 0 -3.14159" />
    <axis xyz="0 0 1" />
    <limit lower="-1.91986" upper="1.91986" velocity="10" effort="10" />
  </joint>
  <joint name="shoulder_lift" type="revolute">
    <parent link="shoulder_link" />
    <child link="upper_arm_link" />
    <origin xyz="-0.0303992 -0.0182778 -0.0542" rpy="1.57079265359 -1.57079265359 3.14159265359" />
    <axis xyz="0 0 1" />
    <limit lower="-1.74533" upper="1.74533" velocity="10" effort="10" />
  </joint>
  <joint name="elbow_flex" type="revolute">
    <parent link="upper_arm_link" />
    <child link="lower_arm_link" />
    <origin xyz="-0.11257 -0.028 0" rpy="0 0 1.5708" />
    <axis xyz="0 0 1" />
    <limit lower="-1.69" upper="1.69" velocity="10" effort="10" />
  </joint>
  <joint name="wrist_flex" type="revolute">
    <parent link="lower_arm_link" />
    <child link="wrist_link" />
    <origin xyz="-0.1349 0.0052 0" rpy="0 0 -1.5708" />
    <axis xyz="0 0 1" />
    <limit lower="-1.65806" upper="1.65806" velocity="10" effort="10" />
  </joint>
  <joint name="wrist_roll" type="revolute">
    <parent link="wrist_link" />
    <child link="gripper_link" />
    <origin xyz="0 -0.0611 0.0181" rpy="1.5708 0.0486795 3.14159" />
    <axis xyz="0 0 1" />
    <limit lower="-2.74385" upper="2.84121" velocity="10" effort="10" />
  </joint>
  <joint name="gripper_frame_joint" type="fixed">
    <parent link="gripper_link" />
    <child link="gripper_frame_link" />
    <origin xyz="-0.0079 -0.000218121 -0.0981274" rpy="3.14159265359 2.65359e-06 3.14159265359" />
  </joint>
  <joint name="gripper" type="revolute">
    <parent link="gripper_link" />
    <child link="moving_jaw_so101_v1_link" />
    <origin xyz="0.0202 0.0188 -0.0234" rpy="1.5708 -5.2428e-08 0" />
    <axis xyz="0 0 1" />
    <limit lower="-0.174533" upper="1.74533" velocity="10" effort="10" />
  </joint>
</robot>
