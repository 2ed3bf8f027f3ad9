#!/usr/bin/env bash
# A private Podman service for the container tests, with a stand-in for Kneron's image.
#
#   engine.sh image DIR    write DIR/image.tar (needs micromamba, busybox and Linux on x86-64)
#   engine.sh serve DIR    run the service on DIR/engine.sock, in the foreground
#
# The stand-in has the real image's layout and library versions. Only ktc and kneronnxopt are doubles.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$2"
dir=$(cd "$2" && pwd)

image() {
  local root=$dir/root env=$dir/root/workspace/miniconda/envs/onnx1.13
  if [ ! -e "$dir/environment.done" ]; then
    rm -rf "$root"
    micromamba create --quiet --yes --always-copy --root-prefix "$dir/mamba" --prefix "$env" \
      --override-channels --channel conda-forge python=3.9 pip
    "$env/bin/python" -m pip install --quiet onnx==1.13.1 onnxruntime==1.16.3 numpy==1.26.4
    touch "$dir/environment.done"
  fi
  mkdir -p "$root"/{bin,data1,tmp,etc}
  chmod 1777 "$root/tmp"
  cp "$(command -v busybox)" "$root/bin/busybox"
  for tool in sh cat cp ln ls mkdir rm sleep env; do ln -sf busybox "$root/bin/$tool"; done
  for name in libc.so.6 libm.so.6 libdl.so.2 libpthread.so.0 librt.so.1 libutil.so.1 libstdc++.so.6 libgcc_s.so.1; do
    path=$(PATH=$PATH:/sbin ldconfig -p | awk -v name="$name" '$1 == name && /x86-64/ && !found++ { print $NF }')
    install -D "$path" "$root$path"
  done
  install -D /lib64/ld-linux-x86-64.so.2 "$root/lib64/ld-linux-x86-64.so.2"
  echo "kneron/toolchain:stand-in" >"$root/workspace/version.txt"
  rm -rf "$env/lib/python3.9/site-packages/ktc"
  cp -r "$here/doubles/." "$env/lib/python3.9/site-packages/"
  tar -C "$root" -cf "$dir/image.tar" .
}

serve() {
  cat >"$dir/containers.conf" <<'CONF'
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
netns = "none"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
CONF
  export CONTAINERS_CONF=$dir/containers.conf
  cd "$dir" # Podman leaves a file named "oom" in its working folder when a container runs out of memory
  exec podman --root "$dir/storage" --runroot "$dir/run" --tmpdir "$dir/tmp" --storage-driver overlay \
    system service --time 0 "unix://$dir/${SOCKET_NAME:-engine.sock}"
}

"$1"
