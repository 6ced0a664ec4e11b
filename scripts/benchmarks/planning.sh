# Planning a convolution of a new shape, beside oneDNN's creation of a primitive.

need_peers
build_targets lanewise-planning
"$build/bin/lanewise-planning" "$@"
