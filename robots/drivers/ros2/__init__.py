"""Arms behind ros2_control, through the user's own rclpy."""
