# Builds the library, the lanewise command and the examples into build/release.

(($# == 0)) || die "build takes no arguments"

targets=(src/all)
for folder in cli examples; do
    if [[ -f $root/$folder/CMakeLists.txt ]]; then targets+=("$folder/all"); fi
done
build_targets "${targets[@]}"
say "built into $build"
