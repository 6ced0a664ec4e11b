#include "gpu/runtime/library.hpp"

#include <dlfcn.h>

#include "core/fail.hpp"

namespace lanewise::gpu {

Library::Library(const char* subject, std::initializer_list<const char*> files, const char* advice)
    : subject_(subject) {
    std::string reason;
    for (const char* file : files) {
        file_ = file;
        handle_ = dlopen(file, RTLD_NOW | RTLD_LOCAL);
        if (handle_ != nullptr) return;
        if (const char* error = dlerror(); reason.empty() && error != nullptr) reason = error;
    }
    unsupported(subject, "{}; {}", reason, advice);
}

void* Library::symbol(const char* name) const {
    // What the process has linked or preloaded comes first, as it would for a linked library.
    void* found = dlsym(RTLD_DEFAULT, name);
    if (found == nullptr) found = dlsym(handle_, name);
    if (found == nullptr) unsupported(subject_, "{} is too old: it has no {}", file_, name);
    return found;
}

void Library::check(int status, const char* function) const {
    if (status == 0) return;
    if (means_no_memory(status)) {
        throw Error(Error::Kind::out_of_memory, text("{}: the device is out of memory: {} gave {}",
                                                     subject_, function, name_of(status)));
    }
    unsupported(subject_, "{} failed with {}", function, name_of(status));
}

}  // namespace lanewise::gpu
