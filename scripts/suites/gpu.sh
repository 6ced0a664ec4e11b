# The GPU compiler without a GPU: simulated, on PoCL and Oclgrind, and through ocloc and NVRTC.

need_packages ocl-icd-libopencl1 opencl-c-headers pocl-opencl-icd oclgrind intel-opencl-icd libigc-dev

# Debian's PoCL has no sub-groups.
need_conda_environment pocl "PoCL 7 with sub-groups" pocl-cpu=7.1
need_conda_environment cuda-tools "NVIDIA's disassembler" cuda-nvdisasm=13.0
PATH=$cache/cuda-tools/bin:$PATH
if [[ ! -f ${CUDA_PATH:-/usr/local/cuda}/include/nvrtc.h ]]; then
    need_conda_environment nvrtc "NVRTC and CUDA's headers" cuda-nvrtc-dev=13.0 cuda-cudart-dev=13.0
    export CUDA_PATH=$cache/nvrtc/targets/x86_64-linux
    export LD_LIBRARY_PATH=$CUDA_PATH/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi

build_targets gpu_tests gpu_cuda_tests lanewise_cli
logs=$build/gpu-logs
rm -rf "$logs"
mkdir -p "$logs"
export OMP_WAIT_POLICY=passive POCL_CACHE_DIR=${POCL_CACHE_DIR:-$cache/pocl-kernels}

# start NAME FILTER COMMAND...
# Runs tests in the background, at most $jobs at a time.
names=()
start() {
    while (($(jobs -rp | wc -l) >= jobs)); do wait -n || true; done
    names+=("$1")
    say "$1"
    { "${@:3}" --gtest_filter="$2" --gtest_brief=1 && echo "exited with 0"; } &>"$logs/$1" &
}

tests=$build/bin/gpu_tests
tables=opencl,opencl-subgroups,xe-hpg,xe-hpc,xe-hpc-builtins,sm_80,sm_90
opencl=(env LANEWISE_TEST_DEVICES=opencl:0)
start pocl 'Sample*:OpenCl.*' "${opencl[@]}" LANEWISE_TEST_TABLE=opencl \
    OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd "$tests"
start pocl-subgroups 'Sample*' "${opencl[@]}" LANEWISE_TEST_TABLE=opencl-subgroups \
    OCL_ICD_VENDORS="$cache/pocl/etc/OpenCL/vendors" "$tests"
start simulator '-OpenCl.*:*Toolchain.*' env LANEWISE_TEST_DEVICES=$tables "$tests"
start compilers '*Toolchain.*' "$tests"
# Its check of uninitialised values fails on LLVM's freeze, so that is left to the simulator.
start oclgrind 'Sample*' "${opencl[@]}" LANEWISE_TEST_TABLE=opencl \
    oclgrind --data-races --log "$logs/oclgrind-findings" "$tests"
start cuda-mock '*' "$build/bin/gpu_cuda_tests"
wait

# Nothing may be skipped, and Oclgrind exits with 0 whatever it finds.
for name in "${names[@]}"; do
    if ! grep -qx 'exited with 0' "$logs/$name" || grep -q 'SKIPPED' "$logs/$name" ||
        ! grep -q 'PASSED  ] [1-9]' "$logs/$name"; then
        die "$name failed or skipped a test:"$'\n'"$(cat "$logs/$name")"
    fi
    say "$name: $(sed -n 's/^\[=*\] //p' "$logs/$name")"
done
[[ -f $logs/oclgrind-findings ]] || die "Oclgrind left no log"
[[ ! -s $logs/oclgrind-findings ]] || die "Oclgrind found:"$'\n'"$(head -n 60 "$logs/oclgrind-findings")"

timed=$(OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd "$build/bin/lanewise" bench --device opencl:0 \
    --seconds 0.01 softmax dims=64x256)
grep -q 'dims=64x256 .* GB/s .*%' <<<"$timed" || die "lanewise bench --device printed:"$'\n'"$timed"
