# The same problems on oneDNN and on the adapter; its exports; its environment variables.

need_peers
need_packages binutils
build_targets dnnl_tests lanewise_dnnl

program=$build/bin/dnnl_tests
adapter=$build/lib/dnnl
export OMP_WAIT_POLICY=passive

# on_adapter [NAME=VALUE...] COMMAND...
on_adapter() { LD_LIBRARY_PATH=$adapter env -u LANEWISE_TARGET "$@"; }

exports() { nm --dynamic --defined-only --format=just-symbols "$1/libdnnl.so.3" | sort; }

wanted=$(exports "$peers/lib" | grep '^dnnl_' | grep -v '^dnnl_graph_')
missing=$(comm -23 - <(exports "$adapter") <<<"$wanted")
[[ -z $missing ]] || die "the adapter does not export:"$'\n'"$missing"
say "the adapter exports all $(wc -l <<<"$wanted") functions of oneDNN outside the graph API"

# probe PATTERN [NAME=VALUE...]
# With these variables, all that a run of one convolution prints must match.
probe() {
    local output
    output=$(on_adapter -u ONEDNN_VERBOSE -u ONEDNN_MAX_CPU_ISA "${@:2}" "$program" probe)
    [[ $output =~ $1 ]] || die "with '${*:2}' the output should match '$1', but is:"$'\n'"$output"
}

probe '^probe: [a-z0-9_]+ convolution_direct lanewise_[^w]'
probe '^probe: .* lanewise_winograd' LANEWISE_DNNL_WINOGRAD=1
probe 'onednn_verbose,[^ ]*exec,cpu,convolution,.*probe: ' ONEDNN_VERBOSE=1
probe 'onednn_verbose,[^ ]*create[^ ]*,cpu,convolution,.*probe: ' ONEDNN_VERBOSE=all
if grep -qw avx2 /proc/cpuinfo; then probe '^probe: cpu_isa_avx2 .*avx2' ONEDNN_MAX_CPU_ISA=AVX2; fi

# The problems keep clear of the faults of oneDNN's AVX2 and plain AVX-512 kernels, on one thread.
env -u LD_LIBRARY_PATH -u ONEDNN_VERBOSE ONEDNN_MAX_CPU_ISA=AVX512_CORE OMP_NUM_THREADS=1 \
    "$program" record | on_adapter "$program" compare
