# The AArch64 inner loops as llvm-mca models them on Neoverse cores. Nothing is timed.

need_packages llvm-19 binutils-aarch64-linux-gnu python3
build_targets lanewise_cli
python3 "$root/bench/model/rate.py" --lanewise "$build/bin/lanewise" "$@"
