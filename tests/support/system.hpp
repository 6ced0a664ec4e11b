#pragma once

#include <cerrno>
#include <system_error>

namespace lanewise::test {

// Throws if a system call has failed.
inline void require(bool succeeded, const char* call) {
    if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

}  // namespace lanewise::test
