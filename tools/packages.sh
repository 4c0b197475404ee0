# shellcheck shell=bash disable=SC2034
# The Debian packages that the scripts need, and how they get them. To be sourced.

build_packages=(g++ cmake ninja-build ccache libeigen3-dev libtbb-dev libfmt-dev zlib1g-dev libcli11-dev
  libdlpack-dev nlohmann-json3-dev libzip-dev libpng-dev libturbojpeg0-dev libcsv-dev pkgconf)
onnx_packages=(libonnx-dev libprotobuf-dev)
test_packages=(libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev python3-numpy libopenmpi-dev openmpi-bin
  "${onnx_packages[@]}")
clang_packages=(clang-19 libclang-rt-19-dev lld-19 llvm-19)
aarch64_packages=(g++-aarch64-linux-gnu qemu-user mmdebstrap)
lint_packages=(clang-format-19 clang-tidy-19 shellcheck git jq)
python_lint_packages=(mypy python3-numpy python3-pytest git)
consumer_packages=(dpkg-dev file git)
reference_packages=(doxygen)
api_check_packages=(python3-clang-19)
browser_packages=(chromium)
bench_packages=(gnuplot-nox jq)
data_packages=(dataset-fashion-mnist)

# Installs those of the packages that are missing, or else names them. It never fails: they may be at hand in another
# form, and the step that needs one says so if not.
install_missing() {
  if ! command -v apt-get >/dev/null; then
    echo "Without apt, nothing is installed for you. This needs what Debian calls: $*" >&2
    return
  fi
  local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status} ' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID == 0)); then
    echo "Installing with apt-get: ${missing[*]}" >&2
  else
    echo "Installing with apt-get, through sudo: ${missing[*]}" >&2
    as_root=(sudo "${as_root[@]}")
  fi
  "${as_root[@]}" apt-get update -qq || echo "Could not update the package lists." >&2
  "${as_root[@]}" apt-get install -qq --yes --no-install-recommends "${missing[@]}" ||
    echo "Could not install them. As root, run: apt-get install ${missing[*]}" >&2
}

# Debian 12 has neither nanobind nor scikit-build-core, so the Python package is built with conda-forge's.
python_tools=$PWD/build/python-tools
install_python_tools() {
  [[ -x $python_tools/bin/python ]] ||
    micromamba create --quiet --yes --prefix "$python_tools" --channel conda-forge python=3.12 numpy nanobind=2 \
      scikit-build-core pytest pip
}
