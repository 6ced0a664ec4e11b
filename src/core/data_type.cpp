#include "lanewise/data_type.hpp"

#include "core/fail.hpp"

namespace lanewise {
namespace {

struct Traits {
    std::string_view name;
    int bits;
};

Traits traits_of(DataType type) {
    switch (type) {
        case DataType::f32: return {"f32", 32};
        case DataType::s32: return {"s32", 32};
        case DataType::s8: return {"s8", 8};
        case DataType::u8: return {"u8", 8};
        case DataType::bf16: return {"bf16", 16};
        case DataType::f16: return {"f16", 16};
        case DataType::f8_e4m3: return {"f8_e4m3", 8};
        case DataType::f8_e5m2: return {"f8_e5m2", 8};
        case DataType::s4: return {"s4", 4};
        case DataType::u4: return {"u4", 4};
        case DataType::s64: return {"s64", 64};
    }
    reject("tensor", "{} is no DataType", static_cast<int>(type));
}

}  // namespace

int bits_of(DataType type) { return traits_of(type).bits; }

std::string_view name_of(DataType type) { return traits_of(type).name; }

}  // namespace lanewise
