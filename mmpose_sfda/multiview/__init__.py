"""From several cameras' 2D poses to 3D bodies. It reads no file and runs no network."""
