# The adapter in oneDNN's place: `dnnl [WORKLOAD...]` beside Lanewise's own API, or `dnnl planning`.

need_peers

on_adapter() { LD_LIBRARY_PATH=$build/lib/dnnl${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$@"; }

if [[ ${1:-} != planning ]]; then
    build_targets lanewise_dnnl lanewise-compare
    say "the column of oneDNN is the adapter's, so a ratio is its time over that of Lanewise's API"
    on_adapter "$build/bin/lanewise-compare" "$@"
    exit
fi

build_targets lanewise_dnnl lanewise-planning
say "beside oneDNN itself:"
"$build/bin/lanewise-planning" "${@:2}"
say "with the adapter in the column of oneDNN; it finds the kernels already generated:"
on_adapter "$build/bin/lanewise-planning" "${@:2}"
