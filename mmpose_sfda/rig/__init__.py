"""A 3D model for a user's cameras, and the diagnosis of a faulty rig."""
