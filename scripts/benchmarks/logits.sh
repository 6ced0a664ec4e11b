# Checks the demo's logits against PyTorch's, on the cat or on `logits PHOTO`.

source "$root/scripts/model.sh"

if [[ ${1:-} == -* || $# -gt 1 ]]; then
    echo "Usage: ./dev bench logits [PHOTO]"
    echo "Fails unless the logits at 1 and at 2 threads are within 1e-3 of PyTorch's."
    [[ $1 == -h || $1 == --help ]]
    exit
fi

pytorch=$cache/pytorch
if ! compgen -G "$pytorch/conda-meta/timm-*" >/dev/null; then
    have micromamba || die "this needs PyTorch from conda-forge, and so micromamba on the PATH"
    say "installing PyTorch and timm from conda-forge into $pytorch"
    micromamba create --yes --quiet --prefix "$pytorch" --override-channels --channel conda-forge \
        python=3.12 pytorch-cpu timm >&2
fi

build_targets resnet50
fetch_model || die "the check needs the trained model"
(($#)) || fetch_cat
"$pytorch/bin/python" "$root/bench/network/logits.py" "$build/bin/resnet50" "$model" "${1:-$cat}"
