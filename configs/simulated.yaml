# yaml-language-server: $schema=build.schema.json
# Estimates for a pull request, with no toolchain. Run `npuflow example` in the repository's root first.
targets: [kdp720, kdp530, kdp630, kdp730]
backend: simulator
models:
  - path: ../npuflow-example/detector.onnx
    calib: ../npuflow-example/images
    max_samples: 16
    cut: auto
    gates: {max_cpu_nodes: 0, min_snr: 15}
