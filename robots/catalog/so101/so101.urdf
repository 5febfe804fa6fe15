<robot name="so101">
  <!-- Written by scripts/make_catalog.py. NOTICE credits the source. -->
  <link name="base_link">
    <collision>
      <geometry>
        <mesh filename="base_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="shoulder_link">
    <collision>
      <geometry>
        <mesh filename="shoulder_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="upper_arm_link">
    <collision>
      <geometry>
        <mesh filename="upper_arm_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="lower_arm_link">
    <collision>
      <geometry>
        <mesh filename="lower_arm_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="wrist_link">
    <collision>
      <geometry>
        <mesh filename="wrist_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="gripper_link">
    <collision>
      <geometry>
        <mesh filename="gripper_link.ply" />
      </geometry>
    </collision>
  </link>
  <link name="gripper_frame_link" />
  <link name="moving_jaw_so101_v1_link">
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
    <limit lower="-1.91986" upper="1.91986" velocity="10" effort="0" />
  </joint>
  <joint name="shoulder_lift" type="revolute">
    <parent link="shoulder_link" />
    <child link="upper_arm_link" />
    <origin xyz="-0.0303992 -0.0182778 -0.0542" rpy="1.57079265359 -1.57079265359 3.14159265359" />
    <axis xyz="0 0 1" />
    <limit lower="-1.74533" upper="1.74533" velocity="10" effort="0" />
  </joint>
  <joint name="elbow_flex" type="revolute">
    <parent link="upper_arm_link" />
    <child link="lower_arm_link" />
    <origin xyz="-0.11257 -0.028 0" rpy="0 0 1.5708" />
    <axis xyz="0 0 1" />
    <limit lower="-1.69" upper="1.69" velocity="10" effort="0" />
  </joint>
  <joint name="wrist_flex" type="revolute">
    <parent link="lower_arm_link" />
    <child link="wrist_link" />
    <origin xyz="-0.1349 0.0052 0" rpy="0 0 -1.5708" />
    <axis xyz="0 0 1" />
    <limit lower="-1.65806" upper="1.65806" velocity="10" effort="0" />
  </joint>
  <joint name="wrist_roll" type="revolute">
    <parent link="wrist_link" />
    <child link="gripper_link" />
    <origin xyz="0 -0.0611 0.0181" rpy="1.5708 0.0486795 3.14159" />
    <axis xyz="0 0 1" />
    <limit lower="-2.74385" upper="2.84121" velocity="10" effort="0" />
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
    <limit lower="-0.174533" upper="1.74533" velocity="10" effort="0" />
  </joint>
</robot>
