#include "lanewise/data_type.hpp"

#include <array>

#include "core/fail.hpp"

namespace lanewise {
namespace {

struct Traits {
    std::string_view name;
    int bits;
};

// In the order of the enumeration.
constexpr std::array<Traits, 11> all_traits{{{"f32", 32},
                                             {"s32", 32},
                                             {"s8", 8},
                                             {"u8", 8},
                                             {"bf16", 16},
                                             {"f16", 16},
                                             {"f8_e4m3", 8},
                                             {"f8_e5m2", 8},
                                             {"s4", 4},
                                             {"u4", 4},
                                             {"s64", 64}}};

const Traits& traits_of(DataType type) {
    const auto number = static_cast<std::size_t>(type);
    if (number >= all_traits.size()) reject("tensor", "{} is no DataType", static_cast<int>(type));
    return all_traits[number];
}

}  // namespace

int bits_of(DataType type) { return traits_of(type).bits; }

std::string_view name_of(DataType type) { return traits_of(type).name; }

}  // namespace lanewise
