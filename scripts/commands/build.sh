# Builds the library, the lanewise command and the examples into build/release.

(($# == 0)) || die "build takes no arguments"

build_targets src/all cli/all examples/all
say "built into $build"
