schema_version: 1
targets: [kdp720]
backend: simulator
defaults: {cut: auto, min_snr: 10}
per_target:
  kdp720: {max_samples: 8}
tolerance: {fps: 0.1, snr_db: 2}
models:
  - name: net
    path: net.onnx
    gates: {min_fps: 1, max_cpu_nodes: 1, waive: [low-snr]}
