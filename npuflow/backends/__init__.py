"""What builds and runs a model: the simulator, the toolchain and a device, behind the interface in `base`."""
