#include "core/types.hpp"
#include "cpu/jit/builder.hpp"

// Conversions between f32 and the other types, in operations that every target has.
namespace lanewise::jit {

Vec Builder::decode(Vec elements, DataType type) {
    return type == f32 ? elements : to_f32(elements);
}

Vec Builder::encode(Vec value, DataType type) {
    if (type == f32) return value;
    if (type == s32) return to_s32(value);
    const Interval range = range_of(type);
    return to_s32(at_most(at_least(value, static_cast<float>(range.begin)),
                          static_cast<float>(range.end - 1)));
}

Vec Builder::load_f32(Address address, Elements elements) {
    return decode(load(address, elements), elements.type);
}

void Builder::store_f32(Address address, Vec value, Elements elements) {
    store(address, encode(value, elements.type), elements);
}

Vec Builder::gather_f32(Address address, Int stride, Elements elements) {
    return decode(gather(address, stride, elements), elements.type);
}

void Builder::scatter_f32(Address address, Int stride, Vec value, Elements elements) {
    scatter(address, stride, encode(value, elements.type), elements);
}

Vec Builder::broadcast_f32(Address address, DataType type) {
    return type == f32 ? broadcast(address) : gather_f32(address, 0, {type});
}

}  // namespace lanewise::jit
