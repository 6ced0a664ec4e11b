# Checks the demo's logits against PyTorch's, on the cat or on `logits PHOTO`.

source "$root/scripts/model.sh"

if [[ ${1:-} == -* || $# -gt 1 ]]; then
    echo "Usage: ./dev bench logits [PHOTO]"
    echo "Fails unless the logits at 1 and at 2 threads are within 1e-3 of PyTorch's."
    [[ $1 == -h || $1 == --help ]]
    exit
fi

need_pytorch
build_targets resnet50
fetch_model || die "the check needs the trained model"
(($#)) || fetch_cat
"$pytorch/bin/python" "$root/bench/network/logits.py" "$build/bin/resnet50" "$model" "${1:-$cat}"
