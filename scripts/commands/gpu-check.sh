# Tests and benchmarks on an NVIDIA GPU, beside cuBLAS and cuDNN: `gpu-check [--pack]`.
#
# It runs the programs in build/gpu-check, and builds them unless they are of these very sources.
# --pack only builds them, which needs no GPU. With that folder copied along, the GPU's machine needs
# no compiler, no packages and no network.

bundle=$root/build/gpu-check

fingerprint() {
    (cd "$root" && find CMakeLists.txt bench cli include src tests -type f ! -name '*.pyc' -print0 |
        LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
}

pack() {
    configure
    grep -q bench/gpu/peers.cpp "$build/compile_commands.json" ||
        die "cuBLAS and cuDNN are not under /usr/local/cuda or \$CUDA_PATH"
    build_targets gpu_tests lanewise_cli lanewise-gpu-compare
    rm -rf "$bundle"
    mkdir -p "$bundle"
    cp "$build"/bin/{gpu_tests,lanewise,lanewise-gpu-compare} "$bundle"
    ldd "$bundle"/* | awk '$1 ~ /^lib(lanewise|fmt|gomp|gtest)/ { print $3 }' | sort -u |
        xargs -d '\n' cp --dereference --target-directory "$bundle"
    strip "$bundle"/*
    fingerprint >"$bundle/sources"
    say "packed $(du -sh "$bundle" | cut -f1) into $bundle"
}

case $* in
    --pack)
        pack
        exit
        ;;
    '') ;;
    *) die "usage: ./dev gpu-check [--pack]" ;;
esac

nvidia-smi -L 2>/dev/null | grep GPU ||
    die "there is no NVIDIA GPU here: nvidia-smi is missing or lists none. Without one, run" \
        "./dev test gpu, or ./dev gpu-check --pack to prepare for another machine"
[[ $(cat "$bundle/sources" 2>/dev/null) == "$(fingerprint)" ]] || pack
chmod +x "$bundle"/{gpu_tests,lanewise,lanewise-gpu-compare}

# NVIDIA's libraries may be the toolkit's, or those that pip installs beside PyTorch.
libraries=$bundle${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}:${CUDA_PATH:-/usr/local/cuda}/lib64
wheels=$(python3 -c 'import nvidia; print(*nvidia.__path__, sep="\n")' 2>/dev/null || true)
while read -r wheel; do
    for folder in "$wheel"/*/lib; do
        if [[ -n $wheel && -d $folder ]]; then libraries+=:$folder; fi
    done
done <<<"$wheels"
export LD_LIBRARY_PATH=$libraries

failed=()

# step SECONDS NAME COMMAND...
# The limits add up to nine and a half minutes.
step() {
    say "$2"
    timeout --kill-after=2 "$1" "${@:3}" || failed+=("$2 (status $?)")
}

# The tests mostly wait for NVRTC, so they run in as many processes as there are cores.
# shellcheck disable=SC2016
step 300 tests env LANEWISE_TEST_DEVICES=cuda:0 LANEWISE_TEST_SCALE="${LANEWISE_TEST_SCALE:-0.5}" \
    GTEST_TOTAL_SHARDS="$jobs" bash -c 'seq 0 $((GTEST_TOTAL_SHARDS - 1)) |
        xargs -P0 -I{} env GTEST_SHARD_INDEX={} "$@"' - \
    "$bundle/gpu_tests" --gtest_brief=1 --gtest_filter='Gpu*:Sample*'
step 30 "matmul beside cuBLAS" "$bundle/lanewise-gpu-compare" matmul m=4096 n=4096 k=4096 dt=bf16
step 150 "ResNet-50 beside cuDNN" "$bundle/lanewise-gpu-compare" \
    "$root/bench/workloads/resnet50.txt" n=64 dt=bf16 bias=0
step 90 "softmax and pooling beside a copy" "$bundle/lanewise" bench --device cuda:0 \
    "$root/bench/gpu/streaming.txt"

((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
say "all passed in $SECONDS s"
