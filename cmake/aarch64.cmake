# Builds for AArch64 with Debian's cross compiler, and runs the results under QEMU, whose CPU the
# environment variable QEMU_CPU chooses. The dependencies are headers, so the host's own serve.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)
