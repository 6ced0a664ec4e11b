#pragma once

#include <gtest/gtest.h>

#include <type_traits>

#include "gpu/runtime/library.hpp"

// Compares the prototypes that the library declares by hand with a driver's own header.
namespace lanewise::test {

// Whether two types are passed alike, and where both point to known data, point to data alike.
template <class Ours, class Theirs>
constexpr bool is_passed_alike() {
    if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
        using Data = std::remove_pointer_t<Ours>;
        using Other = std::remove_pointer_t<Theirs>;
        if constexpr (std::is_scalar_v<Data> || std::is_scalar_v<Other>)
            return is_passed_alike<Data, Other>();
        return true;
    } else if constexpr (std::is_scalar_v<Ours> && std::is_scalar_v<Theirs>) {
        return std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
               sizeof(Ours) == sizeof(Theirs);
    }
    return false;
}

template <class Result, class... Ours, class Returned, class... Theirs>
void expect_prototype(const gpu::Entry<Result(Ours...)>& entry, const char* name,
                      std::type_identity<Returned(Theirs...)> /*declared*/) {
    EXPECT_STREQ(entry.name, name);
    static_assert(is_passed_alike<Result, Returned>() && (is_passed_alike<Ours, Theirs>() && ...));
}

}  // namespace lanewise::test

// The name is that after the header's macros, which choose among a function's versions.
#define LANEWISE_QUOTED(name) #name
#define EXPECT_PROTOTYPE(entry, function) \
    expect_prototype(entry, LANEWISE_QUOTED(function), std::type_identity<decltype(function)>())
