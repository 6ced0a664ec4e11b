# The BRGEMM call beside LIBXSMM's, for M, N and K from 8 to 64.

need_peers
build_targets lanewise-microkernel

# conda-forge's LIBXSMM needs glibc 2.38. On an older system the benchmark runs on conda-forge's.
loader=()
if ldd "$build/bin/lanewise-microkernel" 2>&1 | grep 'GLIBC.*not found' >/dev/null; then
    libraries=$cache/glibc/x86_64-conda-linux-gnu/sysroot/lib64
    if [[ ! -d $libraries ]]; then
        say "installing glibc 2.39 from conda-forge into $cache/glibc"
        micromamba create --yes --quiet --prefix "$cache/glibc" --override-channels \
            --channel conda-forge sysroot_linux-64=2.39 >&2
    fi
    loader=("$libraries/ld-linux-x86-64.so.2" --library-path "$libraries:$peers/lib:/usr/lib/x86_64-linux-gnu")
fi
"${loader[@]}" "$build/bin/lanewise-microkernel"
