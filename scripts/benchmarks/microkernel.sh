# The BRGEMM call beside LIBXSMM's, for M, N and K from 8 to 64.

need_peers
build_targets lanewise-microkernel
"$build/bin/lanewise-microkernel"
