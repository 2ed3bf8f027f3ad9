# Copy into .gitlab-ci.yml. The image is docker/Dockerfile.toolchain, so no Docker-in-Docker is needed.
nightly:
  image: $CI_REGISTRY_IMAGE/npuflow-toolchain
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  variables:
    NPUFLOW_CACHE_DIR: $CI_PROJECT_DIR/.npuflow-cache
  cache:
    key: npuflow
    paths: [.npuflow-cache, baseline]
    when: always
  script:
    - npuflow example
    - if [ -f baseline/manifest.json ]; then set -- --baseline baseline; fi
    - npuflow build configs/nightly.yaml --out dist --toolchain-python "$NPUFLOW_TOOLCHAIN_PYTHON" "$@"
    - mkdir -p baseline && cp dist/manifest.json baseline/
  after_script:
    - npuflow cache prune --max-size 5G
  artifacts:
    when: always
    paths: [dist]
    reports:
      junit: dist/junit.xml
