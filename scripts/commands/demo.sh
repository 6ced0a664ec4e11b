# Classifies a photo with ResNet-50, and shows where the time went: `demo [PHOTO]`.

source "$root/scripts/model.sh"

arguments=("$@")
has_input=false has_model=false
while (($#)); do
    case $1 in
        -h | --help)
            echo "Usage: ./dev demo [PHOTO] [--threads N] [--runs N] [OPTION VALUE...]"
            echo "PHOTO is a JPEG or PNG file, by default a cat. examples/README.md has the options."
            exit
            ;;
        --read-input*) has_input=true ;;
        --model*) has_model=true ;;
        -*) ;;
        *)
            [[ -e $1 ]] || die "there is no file '$1'"
            has_input=true
            ;;
    esac
    if [[ $1 == -* && $1 != *=* && $# -gt 1 ]]; then shift; fi # Every option takes a value.
    shift
done

build_targets resnet50

if ! $has_model && fetch_model; then
    arguments=(--model "$model" --labels "$labels" "${arguments[@]}")
    has_model=true
fi
if ! $has_model; then
    say "so the demo runs on seeded weights, for timing only"
elif ! $has_input; then
    fetch_cat
    arguments=("$cat" "${arguments[@]}")
fi
echo
"$build/bin/resnet50" "${arguments[@]}"
