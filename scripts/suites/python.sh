# The Python package and its PyTorch back end; and pip's installs of a wheel, the sdist and a git URL.

need_packages git
build_python_package
export OMP_WAIT_POLICY=passive HF_HUB_DISABLE_TELEMETRY=1

make_work_folder

# Each build has the flags, the headers and the relative paths of the checkout's, so that ccache has
# every object.
settings=(build-dir=build/release "cmake.define.nanobind_DIR=$(sed -n 's/^nanobind_DIR:PATH=//p' "$build/CMakeCache.txt")"
    "cmake.define.Python_NumPy_INCLUDE_DIR=$("$python" -c 'import numpy; print(numpy.get_include())')"
    "cmake.define.LANEWISE_WARNINGS_AS_ERRORS=${LANEWISE_WARNINGS_AS_ERRORS:-OFF}")
settings=("${settings[@]/#/-C}")

# expect_install NAME REQUIREMENT
expect_install() {
    quietly "$pytorch/bin/python" -m venv --without-pip "$1"
    quietly "$python" -m pip --python "$1" install --no-compile "${settings[@]}" "$2"
    quietly "$1/bin/python" -I "$root/tests/python/installed.py"
    say "pip installs $1"
}

test_installs() (
    unset PYTHONPATH
    export CXX=${CXX:-c++} CMAKE_BUILD_PARALLEL_LEVEL=$jobs PIP_DISABLE_PIP_VERSION_CHECK=1
    cd "$work" || exit
    commit_parts .gitignore CMakeLists.txt LICENSE README.md pyproject.toml cmake include python src

    quietly "$python" -m build --outdir dist "${settings[@]}" repository
    expect_install wheel "$work"/dist/lanewise-*.whl
    expect_install sdist "$work"/dist/lanewise-*.tar.gz
    expect_install git "git+file://$work/repository"
)

# The installs are mostly pip's single thread, so they run beside the tests.
test_installs &
installs=$!
status=0
"$python" -m pytest --quiet --rootdir "$root" --config-file "$root/pyproject.toml" "$root/tests/python" || status=1
wait $installs || status=1
((status == 0)) || die "the Python tests failed"
