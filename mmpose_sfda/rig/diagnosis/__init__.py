"""What is wrong with a calibrated rig."""
