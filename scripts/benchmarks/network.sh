# A whole ResNet-50 beside the same network on oneDNN, with the weights arriving cold.

need_peers
build_targets lanewise-network
"$build/bin/lanewise-network" "$@"
