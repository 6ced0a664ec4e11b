# Single operators beside oneDNN's: the standard workloads, or the named ones.

need_peers
build_targets lanewise-compare
"$build/bin/lanewise-compare" "$@"
