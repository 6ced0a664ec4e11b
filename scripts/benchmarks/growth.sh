# How each family's time and workspace grow at ten times the batch, image or sequence.

need_peers
build_targets lanewise-growth
"$build/bin/lanewise-growth" "$@"
