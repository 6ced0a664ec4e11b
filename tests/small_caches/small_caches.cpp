// Preloaded, it makes the caches seem tiny. Small problems then take the paths that strategies keep
// for what exceeds a cache.

#include <linux/fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdlib>
#include <string_view>

namespace {

int file_of(std::string_view contents) {
    const int file = memfd_create("size", MFD_CLOEXEC);
    if (pwrite(file, contents.data(), contents.size(), 0) != std::ssize(contents)) std::abort();
    return file;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int open(const char* path, int flags, ...) {
    const std::string_view name(path);
    if (name.ends_with("/cache/index0/size")) return file_of("2K\n");
    if (name.ends_with("/cache/index2/size")) return file_of("64K\n");
    if (name.ends_with("/cache/index3/size")) return file_of("1024K\n");

    std::va_list rest;
    va_start(rest, flags);
    const int mode = (flags & (O_CREAT | __O_TMPFILE)) != 0 ? va_arg(rest, int) : 0;
    va_end(rest);
    return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}
