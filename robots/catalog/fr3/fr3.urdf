<robot name="fr3">
  <!-- Written by scripts/make_catalog.py. NOTICE credits the source. -->
  <link name="base" />
  <link name="fr3_link0">
    <inertial>
      <origin xyz="-0.0172 0.0004 0.0745" />
      <mass value="2.3966" />
      <inertia ixx="0.009" iyy="0.0115" izz="0.0085" ixy="0" ixz="0.002" iyz="0" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="fr3_link0.ply" />
      </geometry>
    </collision>
  </link>
  <link name="fr3_link1">
    <inertial>
      <origin xyz="4.128e-07 -0.0181251324 -0.038603597" />
      <mass value="2.9274653454" />
      <inertia ixx="0.023927316485" iyy="0.022482161328" izz="0.006350098259" ixy="1.3317903e-05" ixz="-0.000114047749" iyz="-0.001995032063" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="fr3_link1.ply" />
      </geometry>
    </collision>
  </link>
  <link name="fr3_link2">
    <inertial>
      <origin xyz="0.0031828864 -0.0743221644 0.0088146084" />
      <mass value="2.9355370338" />
      <inertia ixx="0.041938946258" iyy="0.02514514885" izz="0.061702144729" ixy="0.000202573315" ixz="0.004077784227" iyz="-0.004225215801" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="fr3_link2.ply" />
      </geometry>
    </collision>
  </link>
  <link name="fr3_link3">
    <inertial>
      <origin xyz="0.0407015686 -0.0048200565 -0.0289730823" />
      <mass value="2.2449013699" />
      <inertia ixx="0.024101425472" iyy="0.019740532667" izz="0.019044494482" ixy="0.002404694559" ixz="-0.00285626927" iyz="-0.002104212684" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="fr3_link3.ply" />
      </geometry>
    </collision>
  </link>
  <link name="fr3_link4">
    <inertial>
      <origin xyz="-0.0459100965 0.063049296 -0.0085187868" />
      <mass value="2.6155955791" />
      <inertia ixx="0.034529983219" iyy="0.028881621933" izz="0.041254711711" ixy="0.01322552266" ixz="0.010151429985" iyz="-0.000976283387" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="fr3_link4.ply" />
      </geometry>
    </collision>
  </link>
  <link name="fr3_link5">
    <inertial>
      <origin xyz="-0.0016039605 0.0292536262 -0.097296599" />
      <mass value="2.3271207594" />
      <inertia ixx="0.051610278464" iyy="0.047877297134" izz="0.016423625579" ixy="-0.005715173388" ixz="-0.003567316763" iyz="0.010673985109" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="fr3_link5.ply" />
      </geometry>
    </collision>
  </link>
  <link name="fr3_link6">
    <inertial>
      <origin xyz="0.0597131221 -0.0410294666 -0.0101692726" />
      <mass value="1.8170376524" />
      <inertia ixx="0.005412333594" iyy="0.014058329546" izz="0.016080817924" ixy="0.00619345636" ixz="0.001421928931" iyz="-0.001314075374" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="fr3_link6.ply" />
      </geometry>
    </collision>
  </link>
  <link name="fr3_link7">
    <inertial>
      <origin xyz="0.0045225817 0.0086261921 -0.0161633251" />
      <mass value="0.6271432862" />
      <inertia ixx="0.000210923892" iyy="0.00017718568" izz="5.9931906e-05" ixy="-2.4332991e-05" ixz="4.5644804e-05" iyz="8.7440702e-05" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="fr3_link7.ply" />
      </geometry>
    </collision>
  </link>
  <link name="fr3_link8" />
  <link name="fr3_hand">
    <inertial>
      <origin xyz="-3.76e-05 0.0119128 0.020726" />
      <mass value="0.6544" />
      <inertia ixx="0.00186" iyy="0.0003" izz="0.00174" ixy="0" ixz="0" iyz="-2e-05" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="fr3_hand.ply" />
      </geometry>
    </collision>
  </link>
  <link name="fr3_hand_tcp" />
  <link name="fr3_leftfinger">
    <inertial>
      <origin xyz="0 0.015285 0.0219675" />
      <mass value="0.0291" />
      <inertia ixx="8.49e-06" iyy="8.53e-06" izz="1.77e-06" ixy="0" ixz="0" iyz="-1.06e-06" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="fr3_leftfinger.ply" />
      </geometry>
    </collision>
  </link>
  <link name="fr3_rightfinger">
    <inertial>
      <origin xyz="0 0.015285 0.0219675" />
      <mass value="0.0291" />
      <inertia ixx="8.49e-06" iyy="8.53e-06" izz="1.77e-06" ixy="0" ixz="0" iyz="-1.06e-06" />
    </inertial>
    <collision>
      <geometry>
        <mesh filename="fr3_rightfinger.ply" />
      </geometry>
    </collision>
  </link>
  <joint name="fr3_base_joint" type="fixed">
    <parent link="base" />
    <child link="fr3_link0" />
    <origin xyz="0 0 0" rpy="0 0 0" />
  </joint>
  <joint name="fr3_joint1" type="revolute">
    <parent link="fr3_link0" />
    <child link="fr3_link1" />
    <origin xyz="0 0 0.333" rpy="0 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-2.9007" upper="2.9007" velocity="2.62" effort="87" />
  </joint>
  <joint name="fr3_joint2" type="revolute">
    <parent link="fr3_link1" />
    <child link="fr3_link2" />
    <origin xyz="0 0 0" rpy="-1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-1.8361" upper="1.8361" velocity="2.62" effort="87" />
  </joint>
  <joint name="fr3_joint3" type="revolute">
    <parent link="fr3_link2" />
    <child link="fr3_link3" />
    <origin xyz="0 -0.316 0" rpy="1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-2.9007" upper="2.9007" velocity="2.62" effort="87" />
  </joint>
  <joint name="fr3_joint4" type="revolute">
    <parent link="fr3_link3" />
    <child link="fr3_link4" />
    <origin xyz="0.0825 0 0" rpy="1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-3.077" upper="-0.1169" velocity="2.62" effort="87" />
  </joint>
  <joint name="fr3_joint5" type="revolute">
    <parent link="fr3_link4" />
    <child link="fr3_link5" />
    <origin xyz="-0.0825 0.384 0" rpy="-1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-2.8763" upper="2.8763" velocity="5.26" effort="12" />
  </joint>
  <joint name="fr3_joint6" type="revolute">
    <parent link="fr3_link5" />
    <child link="fr3_link6" />
    <origin xyz="0 0 0" rpy="1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="0.4398" upper="4.6216" velocity="4.18" effort="12" />
  </joint>
  <joint name="fr3_joint7" type="revolute">
    <parent link="fr3_link6" />
    <child link="fr3_link7" />
    <origin xyz="0.088 0 0" rpy="1.5707963268 0 0" />
    <axis xyz="0 0 1" />
    <limit lower="-3.0508" upper="3.0508" velocity="5.26" effort="12" />
  </joint>
  <joint name="fr3_joint8" type="fixed">
    <parent link="fr3_link7" />
    <child link="fr3_link8" />
    <origin xyz="0 0 0.107" rpy="0 0 0" />
  </joint>
  <joint name="fr3_hand_joint" type="fixed">
    <parent link="fr3_link8" />
    <child link="fr3_hand" />
    <origin xyz="0 0 0" rpy="0 0 -0.785398163397" />
  </joint>
  <joint name="fr3_hand_tcp_joint" type="fixed">
    <parent link="fr3_hand" />
    <child link="fr3_hand_tcp" />
    <origin xyz="0 0 0.1034" rpy="0 0 0" />
  </joint>
  <joint name="fr3_finger_joint1" type="prismatic">
    <parent link="fr3_hand" />
    <child link="fr3_leftfinger" />
    <origin xyz="0 0 0.0584" rpy="0 0 0" />
    <axis xyz="0 1 0" />
    <limit lower="0" upper="0.04" velocity="0.2" effort="100" />
  </joint>
  <joint name="fr3_finger_joint2" type="prismatic">
    <parent link="fr3_hand" />
    <child link="fr3_rightfinger" />
    <origin xyz="0 0 0.0584" rpy="0 0 3.14159265359" />
    <axis xyz="0 1 0" />
    <limit lower="0" upper="0.04" velocity="0.2" effort="100" />
    <mimic multiplier="1" offset="0" joint="fr3_finger_joint1" />
  </joint>
</robot>
