#!/usr/bin/env bash
# check-install.sh PACKAGE.deb: checks that kiln works once it is installed.
#
# It follows the tutorial and builds the graph API's example twice: with the
# package, and with an installation from a clone of the last commit. Each time
# the Python package comes from that commit's git URL, into a new environment.
#
# All that happens in a private overlay of this system, in which the checkout,
# the clone and LLVM's development packages are gone. The system is not changed.
set -euo pipefail

# In the overlay: check NAME, with one installation on the PATH.
check() {
  echo "== $1: $(command -v kiln), $(kiln --version)"
  mkdir "$work/$1 project"
  cd "$work/$1 project"
  /usr/bin/python3 -m venv venv
  venv/bin/pip install -q --disable-pip-version-check onnx \
    "git+file://$work/kiln.git#subdirectory=tools/python"
  PATH=$PWD/venv/bin:$PATH python "$work/follow_page.py" \
    "$(kiln config --prefix)/share/doc/kiln/docs/tutorial.md"

  mkdir graph
  cp "$(kiln config --prefix)/share/doc/kiln/examples/regression/regression.cpp" graph
  cat >graph/CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.21)
project(fit CXX)
find_package(kiln REQUIRED COMPONENTS graph)
add_executable(fit regression.cpp)
target_link_libraries(fit PRIVATE kiln::graph)
END
  CXX=g++ cmake -S graph -B graph/build --log-level=WARNING
  cmake --build graph/build
  graph/build/fit | grep -F 'f(10, 1) = 17.50'
}

in_overlay() {
  [[ -e /kiln-overlay ]] # What follows must never reach the real system.
  export PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive
  # Git refuses a repository of another user's.
  chown -R root "$work/kiln.git"
  dpkg --remove --force-depends llvm-22-dev libmlir-22-dev liblld-22-dev \
    liblld-22 libjemalloc-dev libprotobuf-dev libzstd-dev zlib1g-dev \
    >/dev/null 2>&1
  [[ ! -e /usr/lib/llvm-22/lib/libMLIR.so ]]

  # dpkg refuses a package whose dependencies are not there. Some images tell
  # it to leave out documents.
  dpkg --install --path-include='/usr/share/*' "$work/kiln.deb"
  dpkg-query -Wf 'Depends: ${Depends}\n' kiln
  [[ -s /usr/share/man/man1/kiln.1.gz ]]
  (check package)
  dpkg --purge kiln
  [[ ! -e /usr/bin/kiln ]]

  PATH=$work/moved/bin:$PATH check clone
  echo "check-install: all passed"
}

# As root, in a mount namespace of its own.
enter_overlay() {
  local root=$work/layers/root folder
  mount -t tmpfs layers "$work/layers"
  mkdir "$root" "$work/layers/upper" "$work/layers/work"
  mount -t overlay system "$root" \
    -o "lowerdir=/,upperdir=$work/layers/upper,workdir=$work/layers/work"
  for folder in /dev /proc /sys; do
    mount --rbind "$folder" "$root$folder"
  done
  cp --remove-destination "$(realpath /etc/resolv.conf)" "$root/etc/resolv.conf" || true
  cp /etc/hosts "$root/etc/hosts"
  mkdir -p "$root$work"
  cp -au "$work"/{moved,kiln.deb,kiln.git,follow_page.py,check-install.sh} "$root$work"
  for folder; do
    [[ ! -d $root$folder ]] || mount -t tmpfs hidden "$root$folder"
  done
  touch "$root/kiln-overlay"
  chroot "$root" "$work/check-install.sh" --in-overlay "$work"
}

case $1 in
--enter-overlay) work=$2 && enter_overlay "${@:3}" ;;
--in-overlay) work=$2 && in_overlay ;;
*)
  mapfile -t checkouts < <(git worktree list --porcelain | sed -n 's/^worktree //p')
  work=$(mktemp -d)
  trap 'rm -rf --one-file-system "$work"' EXIT
  cp "$1" "$work/kiln.deb"
  cp scripts/{check-install.sh,follow_page.py} "$work"
  git clone -q --bare "file://$PWD" "$work/kiln.git"
  git clone -q "file://$work/kiln.git" "$work/clone"
  "$work/clone/dev" build
  cmake --install "$work/clone/build" --prefix "$work/prefix" >/dev/null
  rm -rf "$work/clone"
  mv "$work/prefix" "$work/moved"

  mkdir "$work/layers"
  as_root=()
  [[ $EUID == 0 ]] || as_root=(sudo --preserve-env)
  "${as_root[@]}" unshare --mount --propagation private "$work/check-install.sh" \
    --enter-overlay "$work" "${checkouts[@]}" "$(realpath build)"
  ;;
esac
