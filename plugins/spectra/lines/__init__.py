"""Line lists, and the files and services that they come from."""
