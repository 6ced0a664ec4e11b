# The main workloads of every family, in some minutes: prints their table and draws the README's chart.

need_peers
need_packages python3
build_targets lanewise-compare
python3 -B "$root/bench/headline/headline.py" "$build/bin/lanewise-compare" "$@"
