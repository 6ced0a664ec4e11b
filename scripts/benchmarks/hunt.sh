# Thousands of seeded, realistic problems beside oneDNN, to find where Lanewise is slower.

need_peers
build_targets lanewise-hunt
"$build/bin/lanewise-hunt" "$@"
