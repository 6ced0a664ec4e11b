# Fetches what the ResNet-50 example reads. None of it is kept in the repository.

need_hub_client() { need_python_environment hub 'huggingface_hub>=0.26'; }

# Sets $model to the folder of timm/resnet50.a1_in1k, and $labels to a file that names its classes.
# Says why and returns 1 if they are neither in the Hugging Face cache nor in reach.
fetch_model() {
    local paths
    if ! need_hub_client; then
        say "the Hugging Face client could not be installed"
        return 1
    fi
    paths=$(HF_HUB_DISABLE_TELEMETRY=1 "$cache/hub/bin/python" "$root/scripts/fetch_model.py") ||
        return 1
    model=${paths%$'\n'*}
    labels=${paths#*$'\n'}
}

# Sets $cat to scikit-image's sample photo, which is taken out of that package.
fetch_cat() {
    cat=$cache/chelsea.png
    [[ -f $cat ]] || fetch_from_wheel 'scikit-image>=0.22' skimage/data/chelsea.png "$cat" ||
        die "the default photo is out of reach; name a photo of your own"
    say "the photo is Chelsea the cat, by Stefan van der Walt (CC0), from scikit-image"
}
