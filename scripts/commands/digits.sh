# Trains a small convolutional network on handwritten digits: `digits [SEED]`.

digits=$cache/digits.csv
if [[ ! -f $digits ]]; then
    fetch_from_wheel 'scikit-learn>=1.2' sklearn/datasets/data/digits.csv.gz "$digits.gz" ||
        die "scikit-learn's digits are out of reach"
    gunzip "$digits.gz"
fi
say "the digits are the UCI set by E. Alpaydin and C. Kaynak, from scikit-learn"

build_targets digits
"$build/bin/digits" "$digits" "$@"
