# Attention beside PyTorch's: the problems of bench/pytorch/attention.txt, or the given ones.

need_peers
need_pytorch
build_targets lanewise-attention
"$pytorch/bin/python" "$root/bench/pytorch/attention.py" \
    --library "$build/lib/liblanewise-attention.so" "$@"
